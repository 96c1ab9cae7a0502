// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestVisitInOrderEqualsSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOfNDistinct(rapid.Int(), 0, 100, rapid.ID).Draw(t, "items")
		source := func(add func(int)) error {
			for _, item := range items {
				add(item)
			}
			return nil
		}
		var got []int
		require.NoError(t, visitInOrder(source, cmp.Compare, rapid.IntRange(1, 20).Draw(t, "batch"), func(item int) error {
			got = append(got, item)
			return nil
		}))
		require.Equal(t, slices.Sorted(slices.Values(items)), got)
	})
}

// longRun holds one run in memory, with more files than are listed at a time.
func longRun(snapshots int, shape func(seq int) (Trigger, Kind, int)) (store *Store, id string) {
	id = NewRunID(epoch)
	files := fstest.MapFS{id + "/" + infoFile: {Data: []byte(`{"format":1}`)}}
	for seq := 1; seq <= snapshots; seq++ {
		at := epoch.Add(time.Duration(seq) * time.Minute)
		trigger, kind, size := shape(seq)
		name := id + "/" + snapshotName(at, int64(seq), trigger)
		files[name+"."+string(kind)+profileSuffix] = &fstest.MapFile{}
		files[name+".json"] = &fstest.MapFile{Data: fmt.Appendf(nil, `{"memory":{"time":%q,"usage":%d,"heap_live":%[2]d}}`, at.Format(time.RFC3339), size)}
	}
	return FromFS(files), id
}

func TestEachSnapshotGivesAllOfALongRunInOrder(t *testing.T) {
	store, id := longRun(listBatch, func(int) (Trigger, Kind, int) { return TriggerInterval, Heap, 1 })
	next := int64(10)
	require.NoError(t, store.EachSnapshot(id, next, func(s Snapshot) error {
		require.Equal(t, next, s.Seq)
		require.True(t, s.Complete)
		require.Len(t, s.Profiles, 1)
		next++
		return nil
	}))
	assert.Equal(t, int64(listBatch+1), next)
}

func TestASummaryOfALongRunKeepsWhatAReportRestsOn(t *testing.T) {
	const count, warmup, incident, busy, peak, lastHeap = 5000, 4, 777, 901, 1333, 4000
	store, id := longRun(count, func(seq int) (Trigger, Kind, int) {
		switch {
		case seq == warmup:
			return TriggerWarmup, Heap, 1
		case seq == incident:
			return TriggerMemory, Heap, 500
		case seq == busy:
			return TriggerCPU, CPU, 1
		case seq == peak:
			return TriggerInterval, Heap, 900
		case seq > lastHeap:
			return TriggerInterval, CPU, 1
		case seq%3 == 0:
			return TriggerMemory, Heap, 100
		}
		return TriggerInterval, Heap, 1
	})
	r, err := store.Summary(id)
	require.NoError(t, err)
	assert.Equal(t, count, r.SnapshotCount)
	assert.LessOrEqual(t, len(r.Snapshots), maxSummary)
	var kept []int
	for _, s := range r.Snapshots {
		kept = append(kept, int(s.Seq))
	}
	assert.IsIncreasing(t, kept)
	assert.Subset(t, kept, []int{1, warmup, incident, busy, peak, lastHeap, count - 7, count})
}
