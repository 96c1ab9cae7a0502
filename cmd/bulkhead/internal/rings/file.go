// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rings

import (
	"fmt"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// stateFile is read record by record, so that a command holds only what it shows.
type stateFile struct {
	path string

	// These are as of the last scan.
	damage      error
	experiments []ringstore.Experiment
	latest      latest
}

// latest holds the greatest tick and the greatest timestamp of a file's processes.
type latest struct {
	tick, seen int64
}

// markSilent marks a process as absent if its host no longer reports. The file still says that it is
// present, but its record has missed two writes of history. Both its tick and its timestamp must be
// that old, because in a file of v0.1.0 the backlog of one host could make the ticks run too fast.
func (l latest) markSilent(r *ringstore.Process) {
	if min(l.tick-r.Tick, l.seen-r.Seen) > 2*(int64(ringstore.HistoryEvery)+r.Cadence) {
		r.Present = false
	}
}

// scan shows the records to the visitor.
func (f *stateFile) scan(visitor ringstore.Visitor) error {
	v := &latestVisitor{Visitor: visitor}
	summary, err := ringstore.Scan(f.path, v)
	if err != nil {
		return err
	}
	if summary.Damage != nil && summary.Processes+summary.Workloads+len(summary.Experiments) == 0 {
		return fmt.Errorf("%q is damaged beyond reading: %w", f.path, summary.Damage)
	}
	f.damage = summary.Damage
	f.experiments = summary.Experiments
	f.latest = v.latest
	return nil
}

type latestVisitor struct {
	ringstore.Visitor
	latest latest
}

func (v *latestVisitor) Process(r *ringstore.Process) {
	v.latest = latest{tick: max(v.latest.tick, r.Tick), seen: max(v.latest.seen, r.Seen)}
	v.Visitor.Process(r)
}

// ignore is the visitor that keeps nothing.
type ignore struct{}

func (ignore) Begin()                       {}
func (ignore) Process(*ringstore.Process)   {}
func (ignore) Workload(*ringstore.Workload) {}
