// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// lastWords is how many of a dead run's snapshots go ahead of everything else.
const lastWords = 3

// progress says which of a run's snapshots are sent, by their Seq.
type progress struct {
	// Through and all before it are sent. It rises.
	Through int64 `json:"through"`
	// From and all after it were sent once the run had died. It falls, and 0 means none.
	From int64 `json:"from,omitempty"`
}

// task is one snapshot to send.
type task struct {
	run      *profilestore.Run
	snapshot *profilestore.Snapshot
	urgent   bool
}

func (p progress) after(t task) progress {
	if t.urgent {
		p.From = t.snapshot.Seq
	} else {
		p.Through = t.snapshot.Seq
	}
	return p
}

// plan orders what is left to send: the end of each dead run, backwards, and
// then the rest, forwards. Runs keep their order, which is newest first.
func plan(runs []*profilestore.Run, sent map[string]progress) []task {
	var urgent, rest []task
	for _, run := range runs {
		p, snapshots := sent[run.ID], run.Snapshots
		for run.Outcome == profilestore.Running && len(snapshots) > 0 && !snapshots[len(snapshots)-1].Complete {
			snapshots = snapshots[:len(snapshots)-1] // More of its files may come.
		}
		end, lastHeap := len(snapshots), -1
		if run.Outcome.Died() {
			end = max(0, end-lastWords)
			for i := range snapshots {
				if _, ok := snapshots[i].Profile(profilestore.Heap); ok {
					lastHeap = i
				}
			}
			if lastHeap >= 0 {
				end = min(end, lastHeap)
			}
		}
		var ending []task
		for i := range snapshots {
			switch s := &snapshots[i]; {
			case p.From != 0 && s.Seq >= p.From:
			// The last heap profile goes again if it went while the outcome was still "running".
			case i >= end && (s.Seq > p.Through || i == lastHeap):
				ending = append(ending, task{run, s, true})
			case s.Seq > p.Through:
				rest = append(rest, task{run, s, false})
			}
		}
		slices.Reverse(ending)
		urgent = append(urgent, ending...)
	}
	return append(urgent, rest...)
}
