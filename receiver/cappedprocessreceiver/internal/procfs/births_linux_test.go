// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBirthsAreSoughtOnlyWhereNoneCanBeElsewhere(t *testing.T) {
	var b births
	for _, step := range []struct {
		name     string
		forks    uint64
		last     int32
		wantFrom int32 // 0 if the procfs must be listed
	}{
		{"the first call", 1000, 500, 0},
		{"the second call", 1010, 510, 0},
		{"each PID is asked about twice", 1020, 520, 500},
		{"PIDs in use are stepped over", 1021, 600, 510},
		{"no forks", 1021, 600, 520},
		{"a PID chosen by a restore", 1022, 600, 0},
		{"the PIDs wrap all the way around", 33_000, 700, 0},
		{"after it", 33_001, 701, 600},
		{"the PIDs wrap to a lower one", 65_000, 310, 0},
		{"the call after that", 65_001, 311, 0},
		{"and the next", 65_002, 312, 310},
		{"the count of forks is unknown", 0, 313, 0},
		{"it was unknown", 5, 400, 0},
		{"the last PID is unknown", 5, 0, 0},
		{"it was unknown once", 5, 400, 0},
		{"it was unknown before that", 5, 400, 0},
		{"all is known again", 6, 401, 400},
	} {
		b.forks = step.forks
		from, ok := b.advance(step.last)
		if assert.Equal(t, step.wantFrom != 0, ok, step.name) && ok {
			assert.Equal(t, step.wantFrom, from, step.name)
		}
	}
}
