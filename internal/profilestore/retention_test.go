// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const day = 24 * time.Hour

// modelRun is a run that exists only in memory.
type modelRun struct {
	id        string
	ownership ownership
	died      bool
	started   time.Time
	size      int64
	snapshots []storedSnapshot
	taken     int64
	gone      bool
}

func (r *modelRun) add(at time.Time, trigger Trigger, kind Kind, size int64) {
	r.taken++
	s := storedSnapshot{name: fmt.Sprint(r.taken), seq: r.taken, time: at, trigger: trigger, files: []storedFile{{kind: kind, size: size}}}
	r.snapshots = append(r.snapshots, s)
	r.size += s.size()
}

// pruneModel prunes the runs, and returns those that are left and their size.
func pruneModel(runs []*modelRun, keep Retention, now time.Time) ([]*modelRun, int64) {
	var kept []*runStats
	deleted := map[*runStats]map[int64]bool{}
	for _, r := range runs {
		k := &runStats{id: r.id, ownership: r.ownership, died: r.died, started: r.started, last: r.started}
		gone := map[int64]bool{}
		k.eachSnapshot = func(visit func(storedSnapshot)) {
			for _, s := range r.snapshots {
				if !gone[s.seq] {
					visit(s)
				}
			}
		}
		k.count()
		deleted[k] = gone
		kept = append(kept, k)
	}
	w := pruner{Retention: keep, now: now, remove: func(v candidate, _ Reason) bool {
		if v.snapshot != nil {
			deleted[v.run][v.snapshot.seq] = true
		}
		return true
	}}
	size := w.prune(kept)
	for i, r := range runs {
		r.gone, r.size = kept[i].gone, kept[i].size
		r.snapshots = slices.DeleteFunc(r.snapshots, func(s storedSnapshot) bool { return deleted[kept[i]][s.seq] })
	}
	return slices.DeleteFunc(runs, func(r *modelRun) bool { return r.gone }), size
}

func TestFortyFiveDaysStayInBoundAndKeepTheBaseline(t *testing.T) {
	for name, c := range map[string]struct {
		snapshot int64
		maxGap   time.Duration
	}{
		"ordinary snapshots are thinned by age": {150 << 10, day},
		"huge snapshots are thinned by size":    {4 << 20, 13 * day},
	} {
		t.Run(name, func(t *testing.T) {
			keep := Retention{MaxSize: 256 * oneMiB, MaxAge: 45 * day}
			r := &modelRun{ownership: own, started: epoch}
			r.add(epoch, TriggerStart, Heap, c.snapshot)
			r.add(epoch.Add(time.Second), TriggerWarmup, Heap, c.snapshot)
			incident, end := epoch.Add(10*day+time.Minute), epoch.Add(47*day)
			for now := epoch.Add(time.Minute); !now.After(end); now = now.Add(time.Minute) {
				r.add(now, TriggerInterval, Heap, c.snapshot)
				if now.Equal(incident) {
					r.add(now, TriggerMemory, Heap, c.snapshot)
				}
				if r.size > keep.MaxSize {
					require.Failf(t, "over the bound", "%d bytes at %v", r.size, now)
				}
				// The room that pruning makes must last for several snapshots.
				if now.Minute()%6 == 0 {
					r.add(now, TriggerInterval, CPU, 20<<10)
					pruneModel([]*modelRun{r}, keep, now)
				}
			}

			assert.Equal(t, []Trigger{TriggerStart, TriggerWarmup}, []Trigger{r.snapshots[0].trigger, r.snapshots[1].trigger})
			assert.True(t, slices.ContainsFunc(r.snapshots, func(s storedSnapshot) bool { return s.trigger == TriggerMemory }))
			before, lastHour := end.Add(-keep.MaxAge), 0
			for _, s := range r.snapshots[2:] {
				assert.LessOrEqual(t, end.Sub(s.time), keep.MaxAge)
				if s.series() == (series{}) {
					assert.LessOrEqual(t, s.time.Sub(before), c.maxGap, "a hole before %v", s.time)
					before = s.time
					if end.Sub(s.time) < time.Hour {
						lastHour++
					}
				}
			}
			assert.GreaterOrEqual(t, lastHour, 10)
			t.Logf("%d snapshots, %d of the last hour, %.0f MiB", len(r.snapshots), lastHour, mib(r.size))
		})
	}
}

func deadRun(started time.Time, lasted time.Duration, died bool) *modelRun {
	r := &modelRun{id: started.String(), started: started, died: died}
	r.add(started, TriggerStart, Heap, 50<<10)
	r.add(started.Add(lasted/2), TriggerInterval, Heap, 50<<10)
	r.add(started.Add(lasted), TriggerMemory, Heap, 50<<10)
	return r
}

func TestACrashLoopKeepsItsFirstCrashAndItsLatestFew(t *testing.T) {
	for name, maxSize := range map[string]int64{"bounded by size": 2 * oneMiB, "bounded by count": 256 * oneMiB} {
		t.Run(name, func(t *testing.T) {
			// An old crash and a good run come first, so the loop's first crash is not the oldest.
			first := deadRun(epoch.Add(2*day), time.Minute, true)
			runs := []*modelRun{deadRun(epoch, time.Hour, true), deadRun(epoch.Add(day), time.Hour, false), first}
			var all []*modelRun
			for i := range 1000 {
				now := first.started.Add(time.Duration(i+1) * 5 * time.Minute)
				all = append(all, deadRun(now, time.Minute, true))
				var size int64
				runs, size = pruneModel(append(runs, all[i]), Retention{MaxSize: maxSize, MaxAge: 45 * day}, now)
				require.LessOrEqual(t, size, maxSize)
			}
			assert.LessOrEqual(t, len(runs), maxDeadRuns)
			for _, r := range append(all[len(all)-latestRuns:], first) {
				assert.False(t, r.gone, r.id)
				assert.Len(t, r.snapshots, 3, r.id)
			}
		})
	}
}

func TestAnyPruningRespectsOwnershipAndTheBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var runs []*modelRun
		var pinned int64
		counts := map[*modelRun]int{}
		now := epoch
		for range rapid.IntRange(1, 8).Draw(t, "runs") {
			r := &modelRun{id: fmt.Sprint(len(runs)), started: now, ownership: ownership(rapid.IntRange(0, 3).Draw(t, "ownership")), died: rapid.Bool().Draw(t, "died")}
			for range rapid.IntRange(1, 30).Draw(t, "snapshots") {
				now = now.Add(time.Duration(rapid.Int64Range(-60, 40000).Draw(t, "gap")) * time.Second)
				trigger := rapid.SampledFrom([]Trigger{TriggerInterval, TriggerMemory, TriggerWarmup}).Draw(t, "trigger")
				r.add(now, trigger, Heap, rapid.Int64Range(1, 100).Draw(t, "size")*blockSize)
			}
			switch r.ownership {
			case own:
				pinned += r.snapshots[len(r.snapshots)-1].size()
			case neighbour, protected:
				pinned += r.size
				counts[r] = len(r.snapshots)
			}
			runs = append(runs, r)
		}
		keep := Retention{MaxSize: rapid.Int64Range(1, 5000).Draw(t, "max") * blockSize, MaxAge: 5 * day}
		left, size := pruneModel(slices.Clone(runs), keep, now)

		var sum int64
		for _, r := range left {
			require.NotEmpty(t, r.snapshots)
			for _, s := range r.snapshots {
				sum += s.size()
			}
		}
		require.Equal(t, sum, size)
		require.LessOrEqual(t, size, max(keep.MaxSize, pinned))
		for _, r := range runs {
			require.True(t, r.ownership == dead || !r.gone)
		}
		for r, count := range counts {
			require.Len(t, r.snapshots, count)
		}
	})
}
