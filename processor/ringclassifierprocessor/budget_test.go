// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
)

func TestTypo(t *testing.T) {
	for _, when := range []string{"from the first scrape", "after an edit"} {
		t.Run(when, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				databases, apis := r.spawnMany(10, "a", "postgres", 0, 1), r.spawnMany(500, "a", "api", 0, 1)
				all := slices.Concat(databases, apis)
				r.cfg.Rules = []RuleConfig{rule("databases", 0, "^postgres")}
				if when == "after an edit" {
					r.start()
					r.scrapeFor(time.Minute, all...)
					r.stop()
				}
				r.cfg.Rules = append(r.cfg.Rules, rule("api", 0, "api.*"))
				r.start()
				r.scrape(all...)
				if when == "after an edit" {
					assert.Equal(t, [6]int{0: 10}, countRings(databases))
				}
				r.scrapeFor(time.Minute, all...)

				assert.Equal(t, [6]int{0: 10}, countRings(databases))
				assert.Equal(t, [6]int{40, 100, 200, 160}, countRings(apis))
				api := attribute.String("rule", "api")
				assert.EqualValues(t, 500, r.metric("matches", api))
				assert.EqualValues(t, 460, r.metric("spilled", api))
				assert.GreaterOrEqual(t, r.metric("spills", api), int64(460))
				assert.EqualValues(t, 50, r.metric("processes", attribute.Int("ring", 0)))

				require.Len(t, r.warnings(), 1)
				fields := r.warnings()[0].ContextMap()
				assert.Equal(t, "api", fields["rule"])
				assert.Contains(t, fields["matched"], "api-0")
			})
		})
	}
}

func TestAPlaceIsHandedToTheBestWaiterByTheWeakestHolder(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("first", 0, "first"), rule("second", 0, "second"), rule("third", 0, "third"), rule("fourth", 0, "fourth")}
		r.cfg.Rings.Ring0.Budget = 2
		r.start()
		all := []*fake{r.spawn("a", "second", 0, 1), r.spawn("a", "fourth", 0, 1)}
		r.scrape(all...)
		all = append(all, r.spawn("a", "third", 0, 1), r.spawn("a", "first", 0, 1), r.spawn("a", "second-too", 0, 1))
		for range 4 {
			r.scrape(all...)
			require.Zero(t, all[0].ring, "the holder must stay among equals")
		}
		assert.Equal(t, []int{0, 1, 1, 0, 1}, ringsOf(all))
	})
}

func TestARuleOutranksALeakAndALeakOutranksUsage(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("chosen", 1, "chosen")}
		r.cfg.Rings.Ring1.Budget = 1
		r.step = time.Minute
		r.start()
		all := []*fake{r.spawn("a", "heavy", 4, 1), r.spawn("a", "leaky", 0, 0)}
		all[1].memory = func(age time.Duration) float64 { return 100 + 1024*age.Hours() }
		r.scrapeFor(15*time.Minute, all...)
		assert.Equal(t, 1, all[0].ring)
		r.scrapeFor(45*time.Minute, all...)
		assert.Equal(t, []int{2, 1}, ringsOf(all))
		all = append(all, r.spawn("a", "chosen", 0, 1))
		r.scrapeFor(3*time.Minute, all...)
		assert.Equal(t, []int{2, 2, 1}, ringsOf(all))
	})
}

func TestARuleHasItsOwnBudgetOnEachHost(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("databases", 0, "postgres")}
		r.cfg.Rules[0].Budget = 3
		r.start()
		a, b := r.spawnMany(5, "a", "postgres", 0, 1), r.spawnMany(5, "b", "postgres", 0, 1)
		r.scrapeFor(time.Minute, slices.Concat(a, b)...)
		assert.Equal(t, [6]int{3, 2}, countRings(a))
		assert.Equal(t, [6]int{3, 2}, countRings(b))
		require.Len(t, r.warnings(), 1)
		assert.EqualValues(t, 3, r.warnings()[0].ContextMap()["budget"])

		had := ringsOf(a)
		r.restart()
		r.scrapeFor(time.Minute, a...)
		assert.Equal(t, had, ringsOf(a))

		a = slices.Delete(a, slices.Index(had, 0), slices.Index(had, 0)+1)
		r.scrapeFor(2*time.Minute, a...)
		assert.Equal(t, [6]int{3, 1}, countRings(a), "an exit frees a place")
	})
}

func TestEditsApplyInTheFirstScrape(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("kept", 0, "kept"), rule("moved", 0, "moved"), rule("gone", 0, "gone"), rule("cut", 0, "cut")}
		r.start()
		kept, cut := r.spawnMany(5, "a", "kept", 0, 1), r.spawnMany(20, "a", "cut", 0, 1)
		single := []*fake{r.spawn("a", "moved", 0, 1), r.spawn("a", "gone", 0.1, 1), r.spawn("a", "added", 0, 1)}
		all := slices.Concat(kept, cut, single)
		r.scrapeFor(11*time.Minute, all...)
		r.stop()

		r.cfg.Rules = []RuleConfig{rule("added", 1, "added"), rule("kept", 0, "kept"), rule("moved", 5, "moved"), rule("cut", 0, "cut")}
		r.cfg.Rings.Ring0.Budget = 8
		r.now = r.now.Add(time.Hour)
		r.start()
		r.scrape(all...)
		assert.Equal(t, []int{5, 2, 1}, ringsOf(single))
		assert.Equal(t, [6]int{0: 5}, countRings(kept))
		r.scrapeFor(time.Minute, all...)
		assert.Equal(t, [6]int{3, 17}, countRings(cut))
	})
}

func TestLateAndRetriedScrapesGetTheRingHeldThen(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("first", 0, "first"), rule("second", 0, "second")}
		r.cfg.Rings.Ring0.Budget = 5
		r.start()
		all := r.spawnMany(5, "a", "second", 0, 1)
		r.scrape(all...)
		all = append(all, r.spawnMany(5, "a", "first", 0, 1)...)
		late := r.next(all...)

		var batches []pmetric.Metrics
		var rings [][]int
		for range 4 {
			batches = append(batches, r.next(all...))
			r.send(clone(batches[len(batches)-1]))
			r.checkBudgets(all)
			rings = append(rings, ringsOf(all))
		}
		require.NotEqual(t, rings[0], rings[3], "the handover should be among these scrapes")
		moves := r.metric("moves")

		for i, md := range batches {
			r.send(md)
			assert.Equal(t, rings[i], ringsOf(all), "scrape %d", i)
		}
		r.send(late)
		r.checkBudgets(all)
		assert.Equal(t, [6]int{0: 5}, countRings(all[:5]))
		r.scrape(all...)
		assert.Equal(t, rings[3], ringsOf(all))
		assert.Equal(t, moves, r.metric("moves"))
	})
}

func TestASlowSourceKeepsItsPlaceBesideAFastOne(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("all", 0, ".")}
		r.cfg.Rings.Ring0.Budget = 1
		r.step = 10 * time.Second
		r.start()
		slow, fast := r.spawn("a", "slow", 0, 1), r.spawn("a", "fast", 0, 1)
		r.scrape(slow)
		r.now = r.now.Add(50 * time.Second)
		for range 10 {
			r.scrape(slow, fast)
			require.Zero(t, slow.ring)
			r.scrapeFor(50*time.Second, fast)
			require.Equal(t, 1, fast.ring)
		}
	})
}

// Processes come, go and change their usage at random, with restarts in between.
// Every scrape checks the budgets, and a quiet spell must leave no place unused.
func TestBudgetsHoldUnderRandomChange(t *testing.T) {
	for seed := range uint64(8) {
		run(t, func(t *testing.T, r *replay) {
			for range seed {
				r.rand.Uint64()
			}
			r.cfg.Rules = []RuleConfig{rule("a", 0, "^p[01]$"), rule("b", 0, "^p[23]$"), rule("c", 2, "^p4$")}
			r.cfg.Rules[0].Budget = 3
			r.cfg.MinDwell = 30 * time.Second
			rings := &r.cfg.Rings
			rings.Ring0.Budget = 5
			rings.Ring1.Budget = 4
			rings.Ring2.Budget = 6
			rings.Ring3.Budget = 8
			rings.Ring4.Budget = 10
			if seed%2 == 1 {
				r.cfg.State.MaxEntries = 30
			}
			r.start()
			cores := func() float64 { return []float64{0, 0.02, 0.2, 2}[r.rand.IntN(4)] }
			all := make([]*fake, 50)
			for scrape := range 300 {
				for i, f := range all {
					switch roll := r.rand.IntN(100); {
					case f == nil || roll < 2:
						all[i] = r.spawn("a", fmt.Sprint("p", r.rand.IntN(20)), cores(), 1)
					case roll < 5:
						f.cores = cores()
					}
				}
				r.scrape(slices.DeleteFunc(slices.Clone(all), func(*fake) bool { return r.rand.IntN(10) == 0 })...)
				if scrape%100 == 50 {
					r.restart()
				}
			}
			r.scrapeFor(30*time.Minute, all...)
			if counts := countRings(all); seed%2 == 0 {
				assert.Equal(t, 5, counts[0], "seed %d", seed)
				assert.Equal(t, 10, counts[4], "seed %d", seed)
				for ring, n := range counts {
					assert.EqualValues(t, n, r.metric("processes", attribute.Int("ring", ring)), "seed %d", seed)
				}
			}
		})
	}
}
