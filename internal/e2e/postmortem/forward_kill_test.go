// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package postmortem

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// killsToSkip is how many kills in a row make the receiver give a file up.
const killsToSkip = 3

func killWhileReading(t *testing.T, setup rig.Setup, path string) {
	stall := rig.StallFile(t, path)
	c := setup.Launch(t)
	stall.AwaitOpening()
	c.Kill()
	stall.End()
}

func TestAFileWhoseReadingAlwaysEndsInAKillIsSkipped(t *testing.T) {
	dir := t.TempDir()
	run := storetest.Leak(t, dir, 0, storetest.SpanMetrics)
	backend := newChoosyBackend(t, acceptAll)
	for range killsToSkip {
		killWhileReading(t, sidecar(dir, backend), filesOfRun(t, dir, "*.goroutine.pb.gz")[2])
	}
	c := sidecar(dir, backend).Start(t)
	awaitNothingPending(t, c)
	assert.Len(t, backend.requests(run.ID()), 5)
	assert.Regexp(t, `goroutine.pb.gz.*crashed`, c.Log())
}

// A backend's outage is a common cause of a crash loop, and the last heap profile is then always the file in hand.
func TestKillsDuringAnOutageLoseNoFile(t *testing.T) {
	const stacks = 12_000 // These take several requests.
	dir := t.TempDir()
	run := storetest.Start(t, dir, 0)
	_, err := run.Snapshot(time.Now(), profilestore.TriggerMemory, profilestore.Details{}, profilestore.Source{Kind: profilestore.Heap, Write: storetest.LargeHeap(stacks).Write})
	require.NoError(t, err)
	run.Kill()

	for range killsToSkip {
		var waiting atomic.Bool
		hanging := newChoosyBackend(t, func(pprofile.Profiles) int {
			waiting.Store(true)
			<-t.Context().Done()
			return http.StatusServiceUnavailable
		})
		c := sidecar(dir, hanging).Launch(t)
		rig.Until(t, "a request to wait for the backend", waiting.Load)
		c.Kill()
		// Some kills also land in the reading, by chance. The next attempt shows that they were not the file's doing.
		killWhileReading(t, sidecar(dir, hanging), filesOfRun(t, dir, "*.heap.pb.gz")[0])
	}

	var inUse atomic.Int64
	backend := newChoosyBackend(t, addUpInUse(&inUse))
	awaitNothingPending(t, sidecar(dir, backend).Start(t))
	assert.Equal(t, int64(stacks/10*storetest.MiB/2), inUse.Load())
}
