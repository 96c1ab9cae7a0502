// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
)

const fleetSize, fleetHosts = 47231, 50

// classifiedFleet starts the processor, and scrapes a fleet until its rings are steady. Four
// processes share each workload. Every fifth host has more active ones than ring 2 takes.
func classifiedFleet(r *replay) (fleet []*fake) {
	r.cfg.State.MaxEntries = 100_000
	r.cfg.Rules = []RuleConfig{{Name: "databases", Ring: new(0), Conditions: []string{`resource.attributes["process.executable.name"] == "program-0"`}}}
	r.start()
	for i := range fleetSize {
		host, workload := i%fleetHosts, i/fleetHosts/4
		cores, mib := 0.0, 8.0
		switch {
		case workload < 10:
			cores = 1
		case workload < 40, workload < 70 && host%5 == 0:
			mib = 600
		case workload < 140:
			cores = 0.02
		}
		fleet = append(fleet, r.spawn(fmt.Sprint("host-", host), fmt.Sprint("program-", workload), cores, mib))
	}
	r.step = r.cfg.MinDwell
	r.scrapeFor(2*r.step, fleet...)
	r.step = 15 * time.Second
	r.scrapeFor(2*r.step, fleet...)
	return fleet
}

func TestAmnesia(t *testing.T) {
	t.Parallel()
	run(t, func(t *testing.T, r *replay) {
		fleet := classifiedFleet(r)
		had := ringsOf(fleet)
		require.Equal(t, [6]int{200, 1800, 6800, 19200, 19231, 0}, countRings(fleet))
		require.EqualValues(t, 400, r.metric("spilled"))

		for _, restart := range []struct {
			name     string
			stop     func()
			downtime time.Duration
		}{
			{"SIGKILL", r.kill, 0},
			{"a clean stop", r.stop, 0},
			{"an hour's downtime", r.kill, time.Hour},
		} {
			restart.stop()
			r.now = r.now.Add(restart.downtime)
			r.start()
			for range 2 {
				r.scrape(fleet...)
				require.True(t, slices.Equal(had, ringsOf(fleet)), "rings changed after %s", restart.name)
			}
			r.flush()
		}
		// By now a place would have been freed, had the downtime counted as absence.
		r.scrapeFor(45*time.Second, fleet...)
		assert.Zero(t, r.metric("moves"))
		assert.EqualValues(t, fleetSize, r.metric("processes"))
	})
}

func TestRollout(t *testing.T) {
	t.Parallel()
	run(t, func(t *testing.T, r *replay) {
		fleet := classifiedFleet(r)
		var unknown []*fake
		had := map[*fake]int{}
		for i, old := range fleet {
			if i/fleetHosts%4 == 0 {
				fleet[i] = r.spawn(old.host, old.name, old.cores, old.mib)
				had[fleet[i]] = old.ring
				if old.mib == 600 {
					had[fleet[i]] = 2 // Its workload's ring, even if it was spilled itself.
				}
			}
		}
		for host := range fleetHosts {
			unknown = append(unknown, r.spawnMany(12000/fleetHosts, fmt.Sprint("host-", host), "unknown", 2, 4096)...)
		}
		all := slices.Concat(fleet, unknown)
		for range 7 {
			r.scrape(all...)
			counts := countRings(unknown)
			require.Zero(t, counts[0]+counts[1]+counts[2], "an unknown process is above new_ring")
		}

		crowded := map[string]int{}
		for _, f := range fleet {
			if f.mib == 600 && f.ring != 2 {
				crowded[f.host]++
			}
		}
		for f, ring := range had {
			if f.ring != ring && (ring != 2 || crowded[f.host] == 0) {
				t.Fatalf("the replacement of %s on %s is in ring %d, not %d", f.name, f.host, f.ring, ring)
			}
		}
		// Only the hosts that had more than ring 2 takes still spill, and no more than before.
		assert.Len(t, crowded, 10)
		assert.EqualValues(t, 400, r.metric("spilled", attribute.String("rule", "_usage"))+r.metric("spilled", attribute.String("rule", "_workload")))

		// After min_dwell all 12,000 call for ring 1, and fill only what it has spare.
		r.step = 5 * time.Minute
		r.scrapeFor(15*time.Minute, all...)
		assert.Zero(t, countRings(unknown)[0])
		assert.Equal(t, fleetHosts*(100-36), countRings(unknown)[1])
	})
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // What a sync.Pool holds outlives one collection.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func fileSize(r *replay) int64 {
	info, err := os.Stat(r.cfg.State.Path)
	require.NoError(r.t, err)
	return info.Size()
}

func TestChurnStaysBoundedAndSparesBaselines(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		const entries = 2000
		r.cfg.State.MaxEntries = entries
		r.cfg.Rings.Ring2.Budget = 400
		r.step = time.Minute
		r.start()
		steady, unseated := r.spawnMany(300, "a", "steady", 0.1, 100), r.spawnMany(100, "a", "unseated", 0.1, 100)
		r.scrapeFor(30*time.Minute, slices.Concat(steady, unseated)...)
		had := ringsOf(steady)

		// The one-offs reuse their fakes, so that the test's own heap stays flat.
		storm := r.spawnMany(250, "a", "", 0, 1)
		pass := func(pids int) (heap, file int64) {
			for range pids / len(storm) {
				for _, f := range storm {
					f.name = fmt.Sprint("job-", r.rand.Int64())
				}
				r.scrape(slices.Concat(steady, storm)...)
				r.flush()
			}
			return liveHeap(), fileSize(r)
		}
		heapWhenFull, fileWhenFull := pass(2 * entries)
		heap, file := pass(10 * entries)

		assert.Less(t, heap-heapWhenFull, int64(entries*256), "the heap grew")
		assert.Less(t, file, fileWhenFull*3/2, "the file grew")
		assert.Less(t, file, int64(entries*1024))
		assert.LessOrEqual(t, len(r.stored().Processes), entries)
		assert.Greater(t, r.metric("evictions"), int64(10*entries))
		assert.Equal(t, had, ringsOf(steady))
		for _, f := range []*fake{steady[0], steady[299], unseated[0], unseated[99]} {
			assert.Less(t, r.storedProcess(f).Born, epoch.Add(2*time.Minute).UnixNano(), "%s lost its history", f.name)
		}
		assert.Len(t, r.stored().Workloads, 400)
	})
}

func TestTwiceMaxEntriesKeepsTheTrackedOnes(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.State.MaxEntries = 500
		r.step = time.Minute
		r.cfg.Rings.Ring2.Budget = 500
		r.cfg.Rings.Ring3.Budget = 300
		r.start()
		all := r.spawnMany(1000, "a", "worker", 0.1, 100)
		r.scrapeFor(30*time.Minute, all...)

		// The tracked ones have their rings by usage. The others borrow new_ring, within its budget.
		assert.Equal(t, [6]int{2: 500, 3: 300, 4: 200}, countRings(all))
		assert.Zero(t, r.metric("evictions"))
		assert.EqualValues(t, 30*500, r.metric("refused_admissions"))
		r.stop()
		for _, p := range r.stored().Processes {
			require.Less(t, p.Born, epoch.Add(2*time.Minute).UnixNano())
		}
	})
}

func TestEntriesExpire(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.State.MaxAge = 6 * time.Hour
		r.step = time.Minute
		r.start()
		stays, leaves, remote := r.spawn("a", "stays", 0, 1), r.spawn("a", "leaves", 0, 1), r.spawn("b", "remote", 0, 1)
		r.scrapeFor(20*time.Minute, stays, leaves, remote)
		r.scrapeFor(2*time.Minute, stays, r.spawn("a", "brief", 0, 1))

		r.scrapeFor(10*time.Minute, stays)
		assert.EqualValues(t, 1, r.metric("processes"), "a silent host is still counted")
		assert.Len(t, r.stored().Processes, 4)

		r.scrapeFor(time.Hour, stays)
		assert.Len(t, r.stored().Processes, 3, "the short-lived process goes first")

		r.stop()
		r.now = r.now.Add(30 * day)
		r.start()
		r.scrapeFor(time.Hour, stays)
		assert.Len(t, r.stored().Processes, 3, "downtime is not age")

		r.scrapeFor(5*time.Hour, stays)
		assert.Len(t, r.stored().Processes, 1)
		assert.Len(t, r.stored().Workloads, 1)
		assert.EqualValues(t, 4, r.metric("evictions", attribute.String("reason", "age")))
	})
}

func TestAFullTableMakesRoomWhenItsHostsAreGone(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.State.MaxEntries = 20
		r.step = time.Minute
		r.start()
		r.scrapeFor(20*time.Minute, r.spawnMany(20, "old", "worker", 0.1, 100)...)
		successors := r.spawnMany(20, "new", "worker", 0.1, 100)
		r.scrapeFor(3*time.Hour, successors...)
		assert.Equal(t, [6]int{2: 20}, countRings(successors))
	})
}

func TestLoweringMaxEntriesKeepsTheMostRecent(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.step = time.Minute
		r.start()
		all := r.spawnMany(30, "a", "worker", 0.1, 100)
		r.scrapeFor(15*time.Minute, all...)
		r.scrapeFor(25*time.Minute, all[:10]...)
		r.stop()
		r.cfg.State.MaxEntries = 10
		r.start()
		r.scrapeFor(time.Minute, all[:10]...)
		assert.Equal(t, [6]int{2: 10}, countRings(all[:10]))
		assert.Len(t, r.stored().Processes, 10)
		assert.Len(t, r.stored().Workloads, 10)
	})
}
