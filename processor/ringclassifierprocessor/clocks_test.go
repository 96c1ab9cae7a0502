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

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// sendAt sends a scrape with any timestamp. No time passes for the collector.
func (r *replay) sendAt(at time.Time, fakes ...*fake) {
	md := pmetric.NewMetrics()
	for _, f := range fakes {
		f.scrape(md, at)
	}
	r.send(md)
}

func TestHostsThatReportOnceKeepNoNewHostOut(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("databases", 0, "postgres")}
		r.start()
		var once []*fake
		for i := range 21100 {
			once = append(once, r.spawn(fmt.Sprint("job-", i), "job", 0, 1))
		}
		r.scrape(once...)
		databases, worker := r.spawnMany(60, "new", "postgres", 0, 1), r.spawn("new", "worker", 0.1, 1)
		r.scrape(databases...)
		require.Equal(t, [6]int{50, 10}, countRings(databases))
		require.Len(t, r.warnings(), 1)
		assert.Contains(t, r.warnings()[0].Message, "max_entries")

		all := slices.Concat(databases, []*fake{worker})
		r.scrapeFor(20*time.Minute, all...)
		assert.Equal(t, 2, worker.ring, "it is not tracked")
		assert.EqualValues(t, len(all), r.metric("processes"))
		r.scrapeFor(time.Hour, all...)
		assert.Len(t, r.stored().Processes, len(all))
	})
}

func TestAHostThatDrainsItsQueueAgesNoOther(t *testing.T) {
	for name, queueBegins := range map[string]time.Duration{"up to the present": -2 * time.Hour, "ahead of the other's queue": 0} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				r.cfg.State.MaxEntries = 100
				r.start()
				live := r.spawnMany(50, "live", "worker", 0.1, 1)
				r.scrapeFor(20*time.Minute, live...)

				draining := r.spawnMany(70, "draining", "worker", 0, 1)
				for age := time.Duration(0); age < 2*time.Hour; age += r.step {
					r.uptime += 10 * time.Millisecond
					r.sendAt(r.now.Add(queueBegins+age), draining...)
				}
				assert.Zero(t, r.metric("evictions"))
				assert.EqualValues(t, 50, r.metric("processes", attribute.Int("ring", 2)))
				r.scrape(live...)
				assert.Equal(t, [6]int{2: 50}, countRings(live))
			})
		})
	}
}

func TestTheCollectorsClockAloneMakesAHostSilent(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.factory = NewFactory()
		r.start()
		stays, leaves := r.spawn("a", "stays", 0, 1), r.spawn("b", "leaves", 0, 1)
		r.scrape(stays, leaves)
		r.scrapeFor(time.Hour, stays)
		assert.EqualValues(t, 2, r.metric("processes"))
		for range 7 {
			time.Sleep(time.Minute)
			r.scrape(stays)
		}
		assert.EqualValues(t, 1, r.metric("processes"))
	})
}

func TestAnOutageOfAllHostsAgesNone(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.State.MaxAge = time.Hour
		r.start()
		first, second := r.spawn("a", "worker", 0.1, 1), r.spawn("b", "worker", 0.1, 1)
		r.scrapeFor(20*time.Minute, first, second)
		r.wait(day)
		r.scrapeFor(time.Minute, first)
		assert.EqualValues(t, 2, r.metric("processes"))
	})
}

func TestAWrongClockDoesNotChangeTheLengthOfAnExperiment(t *testing.T) {
	for _, skew := range []time.Duration{2 * day, -2 * day} {
		for _, when := range []string{"last", "first", "alone at first"} {
			t.Run(fmt.Sprint(skew, " ", when), func(t *testing.T) {
				run(t, func(t *testing.T, r *replay) {
					r.cfg.Experiment = &ExperimentConfig{Name: "x", Duration: day, Arms: []ArmConfig{{Name: "all", Weight: 1}}}
					r.start()
					// It has more processes than all the others together.
					wrong := r.spawnMany(30, "wrong", "worker", 0, 1)
					var right []*fake
					for i := range 20 {
						right = append(right, r.spawn(fmt.Sprint("host-", i), "worker", 0, 1))
					}
					for i := 0; i < 5 && when == "alone at first"; i++ {
						r.wait(r.step)
						r.sendAt(r.now.Add(skew), wrong...)
					}
					for r.now.Sub(epoch) < day+20*time.Minute {
						age := r.now.Sub(epoch)
						if age >= 10*time.Minute {
							r.step = time.Minute
						}
						if age == 12*time.Hour {
							r.restart()
						}
						if when != "last" {
							r.sendAt(r.now.Add(r.step+skew), wrong...)
						}
						r.scrape(right...)
						if when == "last" {
							r.sendAt(r.now.Add(skew), wrong...)
						}
						if age > 3*time.Minute && age < day-3*time.Minute {
							require.Equal(t, []string{"all", "all"}, []string{right[0].arm, wrong[0].arm}, "after %s", age)
						}
					}
					r.flush()
					assert.Empty(t, right[0].arm+wrong[0].arm)
					assert.InDelta(t, epoch.Unix(), r.metric("experiment_start_time"), 180)
					assert.Equal(t, ringstore.Finished, r.stored().Experiments[0].State)
				})
			})
		}
	}
}

func TestAPlaceIsFreedAfterAClockHasSteppedBack(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("all", 0, ".")}
		r.cfg.Rings.Ring0.Budget = 1
		r.start()
		holder, waiter := r.spawn("a", "holder", 0, 1), r.spawn("a", "waiter", 0, 1)
		r.scrape(holder)
		r.scrapeFor(time.Minute, holder, waiter)
		r.now = r.now.Add(-day)
		r.scrapeFor(13*time.Minute, waiter)
		assert.Zero(t, waiter.ring)
	})
}
