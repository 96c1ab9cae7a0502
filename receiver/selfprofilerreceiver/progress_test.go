// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Sending stops at any point, while the run writes, is thinned and dies.
func TestEverySnapshotIsSentOnceAndTheLastHeapWithItsVerdict(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		run := &profilestore.Run{Outcome: profilestore.Running}
		runs, sent := []*profilestore.Run{run}, map[string]progress{}
		outcomes := map[int64][]profilestore.Outcome{}
		send := func(limit int) {
			tasks := plan(runs, sent)
			for _, task := range tasks[:min(limit, len(tasks))] {
				require.True(t, task.snapshot.Complete || run.Outcome != profilestore.Running)
				outcomes[task.snapshot.Seq] = append(outcomes[task.snapshot.Seq], run.Outcome)
				sent[run.ID] = sent[run.ID].after(task)
			}
		}
		var lastHeap int64
		for seq := range rapid.Int64Range(0, 12).Draw(t, "snapshots") {
			if n := len(run.Snapshots); n > 0 {
				run.Snapshots[n-1].Complete = true
				if run.Snapshots[0].Seq != lastHeap && rapid.Bool().Draw(t, "thin") {
					run.Snapshots = run.Snapshots[1:]
				}
			}
			kind := rapid.SampledFrom([]profilestore.Kind{profilestore.Heap, profilestore.CPU}).Draw(t, "kind")
			if kind == profilestore.Heap {
				lastHeap = seq + 1
			}
			run.Snapshots = append(run.Snapshots, profilestore.Snapshot{Seq: seq + 1, Complete: rapid.Bool().Draw(t, "complete"), Profiles: []profilestore.Profile{{Kind: kind}}})
			send(rapid.IntRange(0, 2).Draw(t, "sent"))
		}
		run.Outcome = rapid.SampledFrom([]profilestore.Outcome{profilestore.Clean, profilestore.Killed}).Draw(t, "outcome")
		for range 13 {
			send(rapid.IntRange(1, 3).Draw(t, "sent"))
		}

		require.Empty(t, plan(runs, sent))
		for _, s := range run.Snapshots {
			if got := outcomes[s.Seq]; s.Seq == lastHeap && run.Outcome.Died() {
				require.Contains(t, [][]profilestore.Outcome{{run.Outcome}, {profilestore.Running, run.Outcome}}, got)
			} else {
				require.Len(t, got, 1)
			}
		}
	})
}
