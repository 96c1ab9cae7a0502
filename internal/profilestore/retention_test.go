// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const day = 24 * time.Hour

func (r *keptRun) add(at time.Time, trigger Trigger, kind Kind, size int64) {
	stored := &storedSnapshot{Snapshot: Snapshot{Time: at, Trigger: trigger, Profiles: []Profile{{Kind: kind}}}}
	r.snapshots = append(r.snapshots, &keptSnapshot{storedSnapshot: stored, size: size})
	r.size += size
	r.last = at
}

// sweepModel prunes runs that exist only in memory.
func sweepModel(runs []*keptRun, keep Retention, now time.Time) ([]*keptRun, int64) {
	w := sweeper{Retention: keep, now: now, remove: func(victim, Reason) bool { return true }}
	size := w.sweep(runs)
	for _, r := range runs {
		r.snapshots = slices.DeleteFunc(r.snapshots, func(s *keptSnapshot) bool { return s.gone })
	}
	return slices.DeleteFunc(runs, func(r *keptRun) bool { return r.gone }), size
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
			r := &keptRun{tenure: own, started: epoch}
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
				// The room that a sweep makes must last for several snapshots.
				if now.Minute()%6 == 0 {
					r.add(now, TriggerInterval, CPU, 20<<10)
					sweepModel([]*keptRun{r}, keep, now)
				}
			}

			assert.Equal(t, []Trigger{TriggerStart, TriggerWarmup}, []Trigger{r.snapshots[0].Trigger, r.snapshots[1].Trigger})
			assert.True(t, slices.ContainsFunc(r.snapshots, func(s *keptSnapshot) bool { return s.Trigger == TriggerMemory }))
			before, lastHour := end.Add(-keep.MaxAge), 0
			for _, s := range r.snapshots[2:] {
				assert.LessOrEqual(t, end.Sub(s.Time), keep.MaxAge)
				if s.series() == (series{}) {
					assert.LessOrEqual(t, s.Time.Sub(before), c.maxGap, "a hole before %v", s.Time)
					before = s.Time
					if end.Sub(s.Time) < time.Hour {
						lastHour++
					}
				}
			}
			assert.GreaterOrEqual(t, lastHour, 10)
			t.Logf("%d snapshots, %d of the last hour, %.0f MiB", len(r.snapshots), lastHour, mib(r.size))
		})
	}
}

func deadRun(started time.Time, lasted time.Duration, died bool) *keptRun {
	r := &keptRun{id: started.String(), started: started, died: died, size: blockSize}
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
			runs := []*keptRun{deadRun(epoch, time.Hour, true), deadRun(epoch.Add(day), time.Hour, false), first}
			var all []*keptRun
			for i := range 1000 {
				now := first.started.Add(time.Duration(i+1) * 5 * time.Minute)
				all = append(all, deadRun(now, time.Minute, true))
				var size int64
				runs, size = sweepModel(append(runs, all[i]), Retention{MaxSize: maxSize, MaxAge: 45 * day}, now)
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

func TestAnySweepRespectsTenureAndTheBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var runs []*keptRun
		var pinned int64
		counts := map[*keptRun]int{}
		now := epoch
		for range rapid.IntRange(1, 8).Draw(t, "runs") {
			r := &keptRun{started: now, last: now, tenure: tenure(rapid.IntRange(0, 3).Draw(t, "tenure")), died: rapid.Bool().Draw(t, "died")}
			for range rapid.IntRange(1, 30).Draw(t, "snapshots") {
				now = now.Add(time.Duration(rapid.Int64Range(-60, 40000).Draw(t, "gap")) * time.Second)
				trigger := rapid.SampledFrom([]Trigger{TriggerInterval, TriggerMemory, TriggerWarmup}).Draw(t, "trigger")
				r.add(now, trigger, Heap, rapid.Int64Range(1, 100).Draw(t, "size"))
			}
			switch r.tenure {
			case own:
				pinned += r.snapshots[len(r.snapshots)-1].size
			case neighbour, untouchable:
				pinned += r.size
				counts[r] = len(r.snapshots)
			}
			runs = append(runs, r)
		}
		keep := Retention{MaxSize: rapid.Int64Range(1, 5000).Draw(t, "max"), MaxAge: 5 * day}
		left, size := sweepModel(slices.Clone(runs), keep, now)

		var sum int64
		for _, r := range left {
			require.NotEmpty(t, r.snapshots)
			for _, s := range r.snapshots {
				sum += s.size
			}
		}
		require.Equal(t, sum, size)
		require.LessOrEqual(t, size, max(keep.MaxSize, pinned))
		for _, r := range runs {
			require.True(t, r.tenure == dead || !r.gone)
		}
		for r, count := range counts {
			require.Len(t, r.snapshots, count)
		}
	})
}
