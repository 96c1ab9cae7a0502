// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSleepCPUEndsOnlyOnceTheProcessHasWorked(t *testing.T) {
	const work = 30 * time.Millisecond
	before, done := process{}.cpuTime(), make(chan time.Duration, 1)
	go func() {
		SleepCPU(t.Context(), work)
		done <- process{}.cpuTime() - before
	}()
	// The process is idle for longer than that at first, which must not count.
	Sleep(t.Context(), 3*work)
	for len(done) == 0 {
		process{}.cpuTime()
	}
	assert.GreaterOrEqual(t, <-done, work)
}

func TestSleepCPUEndsWithItsContextAtAnyMoment(t *testing.T) {
	for i := range 300 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Microsecond)
		SleepCPU(ctx, time.Hour)
		require.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
		cancel()
	}
}
