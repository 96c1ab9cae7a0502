// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
)

// thinned starts a replay in which every process is in ring 4, with an interval of two minutes.
func thinned(r *replay, n int) []*fake {
	r.cfg.NewRing = 4
	r.cfg.Rings.Ring4.Interval = 2 * time.Minute
	r.start()
	return r.spawnMany(n, "a", "idle", 0, 1)
}

func TestIntervalsStarveNoSeriesAndSpreadTheLoad(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 800)
		r.scrape(all...)
		require.Equal(t, [6]int{4: 800}, countRings(all), "a first scrape passes")
		passed, last := 0, map[*fake]int{}
		for scrape := 1; scrape <= 80; scrape++ {
			if scrape == 40 {
				r.restart()
			}
			r.scrape(all...)
			require.InDelta(t, 100, countRings(all)[4], 40, "scrape %d is not an eighth", scrape)
			for _, f := range all {
				if f.ring != dropped {
					require.Equal(t, 3, f.points)
					last[f] = scrape
					passed++
				}
				require.LessOrEqual(t, scrape-last[f], 8, "%s starves", f.name)
			}
		}
		assert.InDelta(t, 800*10, passed, 5)
		assert.InDelta(t, 41*700*3, r.metric("thinned_points", attribute.Int("ring", 4)), 200)
	})
}

func TestASplitScrapeIsKeptOrDroppedWhole(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 20)
		outcomes := map[int]int{}
		for range 40 {
			md := r.next(all...)
			for _, rm := range md.ResourceMetrics().All() {
				addPoint(addSum(rm.ScopeMetrics().At(0).Metrics(), "process.threads", cumulative), r.fakeOf(rm).last, 7)
			}
			parts, points := splitByPoint(md), map[*fake]int{}
			r.rand.Shuffle(len(parts), func(i, j int) { parts[i], parts[j] = parts[j], parts[i] })
			for _, part := range parts {
				f := r.fakeOf(part.ResourceMetrics().At(0))
				r.send(part)
				points[f] += f.points
			}
			for _, n := range points {
				outcomes[n]++
			}
		}
		assert.Equal(t, 800, outcomes[0]+outcomes[4], "points of a scrape that came out: %v", outcomes)
		assert.InDelta(t, 120, outcomes[4], 20)
	})
}

func TestARetryIsThinnedAsTheFirstTry(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 100)
		var batches []pmetric.Metrics
		var first [][]int
		for scrape := range 60 {
			batches = append(batches, r.next(all...))
			r.send(clone(batches[scrape]))
			first = append(first, ringsOf(all))
			// Up to the five minutes for which exporters retry by default.
			old := max(scrape-r.rand.IntN(21), 0)
			r.send(clone(batches[old]))
			require.Equal(t, first[old], ringsOf(all), "scrape %d, retried after scrape %d", old, scrape)
		}
		r.restart()
		r.send(batches[59])
		assert.Equal(t, first[59], ringsOf(all), "after a restart")
	})
}

func TestDeltasAndMarkersAlwaysPass(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 10)
		outcomes := map[int]int{}
		for range 16 {
			md := r.next(all...)
			for _, rm := range md.ResourceMetrics().All() {
				metrics := rm.ScopeMetrics().At(0).Metrics()
				addPoint(addSum(metrics, "requests", delta), r.now, 1)
				latency := metrics.AppendEmpty().SetEmptyHistogram()
				latency.SetAggregationTemporality(delta)
				latency.DataPoints().AppendEmpty()
				sizes := metrics.AppendEmpty().SetEmptyExponentialHistogram()
				sizes.SetAggregationTemporality(delta)
				sizes.DataPoints().AppendEmpty()
				addPoint(addSum(metrics, "ended", cumulative), r.now, 0).SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
				metrics.AppendEmpty().SetEmptySummary().DataPoints().AppendEmpty()
				metrics.AppendEmpty().SetEmptyHistogram().DataPoints().AppendEmpty()
			}
			r.send(md)
			for _, f := range all {
				require.Equal(t, 4, f.ring)
				outcomes[f.points]++
			}
		}
		assert.Equal(t, 160, outcomes[4]+outcomes[9], "%v", outcomes)
		assert.Greater(t, outcomes[4], 120)

		md := r.next(all...)
		for _, rm := range md.ResourceMetrics().All() {
			markEnded(rm)
		}
		r.send(md)
		assert.Equal(t, 30, r.out.DataPointCount())
		assert.Equal(t, [6]int{4: 10}, countRings(all))
	})
}

// nextMarkers builds the markers with which a receiver ends the series of the processes.
func (r *replay) nextMarkers(fakes ...*fake) pmetric.Metrics {
	md := r.next(fakes...)
	for _, rm := range md.ResourceMetrics().All() {
		markEnded(rm)
	}
	return md
}

func TestTheFirstScrapeAfterAMarkerPasses(t *testing.T) {
	for name, between := range map[string]func(*replay){
		"in one run":     func(*replay) {},
		"after a reload": (*replay).restart,
		"after a kill": func(r *replay) {
			r.flush()
			r.kill()
			r.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				all := thinned(r, 100)
				for range 10 {
					r.scrapeFor(r.step, all...)
					r.send(r.nextMarkers(all...))
					between(r)
					r.scrape(all...)
					require.Equal(t, [6]int{4: 100}, countRings(all))
					r.scrape(all...)
					require.Less(t, countRings(all)[4], 30, "the second scrape is thinned again")
				}
				assert.Empty(t, r.warnings())
			})
		})
	}
}

func TestAMarkerChangesNoRetryAndAnEmptyResourceIsNoMarker(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := thinned(r, 100)
		r.scrapeFor(time.Minute, all...)
		empty := pmetric.NewMetrics()
		for _, f := range all {
			f.resource(empty)
		}
		r.send(empty)
		last := r.next(all...)
		r.send(clone(last))
		first := ringsOf(all)
		require.Less(t, countRings(all)[4], 30, "an empty resource has ended no series")

		r.send(r.nextMarkers(all...))
		r.send(last)
		assert.Equal(t, first, ringsOf(all))
		r.scrape(all...)
		assert.Equal(t, [6]int{4: 100}, countRings(all), "the retry is older than the marker, so it has resumed no series")
	})
}

func TestOneMarkerOfAnyTypeOutlivesItsScrape(t *testing.T) {
	marker := pmetric.DefaultDataPointFlags.WithNoRecordedValue(true)
	for name, add := range map[string]func(pmetric.Metric){
		"gauge":       func(m pmetric.Metric) { m.SetEmptyGauge().DataPoints().AppendEmpty().SetFlags(marker) },
		"sum":         func(m pmetric.Metric) { m.SetEmptySum().DataPoints().AppendEmpty().SetFlags(marker) },
		"histogram":   func(m pmetric.Metric) { m.SetEmptyHistogram().DataPoints().AppendEmpty().SetFlags(marker) },
		"exponential": func(m pmetric.Metric) { m.SetEmptyExponentialHistogram().DataPoints().AppendEmpty().SetFlags(marker) },
		"summary":     func(m pmetric.Metric) { m.SetEmptySummary().DataPoints().AppendEmpty().SetFlags(marker) },
	} {
		run(t, func(t *testing.T, r *replay) {
			f, outcomes := thinned(r, 1)[0], map[int]int{}
			for range 9 {
				md := r.next(f)
				add(md.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().AppendEmpty())
				r.send(md)
				outcomes[f.points]++
			}
			assert.Equal(t, map[int]int{1: 7, 4: 2}, outcomes, name)
			assert.EqualValues(t, 7*3, r.metric("thinned_points"), name)
		})
	}
}

func TestASecondSourceOfOneProcessDoesNotStarve(t *testing.T) {
	for _, offset := range []time.Duration{-time.Second, time.Second} {
		run(t, func(t *testing.T, r *replay) {
			all := thinned(r, 50)
			first, second := make([]int, len(all)), make([]int, len(all))
			for range 160 {
				r.scrape(all...)
				md := pmetric.NewMetrics()
				for i, f := range all {
					first[i] += f.points / 3
					addPoint(addSum(f.resource(md), "jvm.thread.count", cumulative), r.now.Add(offset), 1)
				}
				r.send(md)
				for i, f := range all {
					second[i] += f.points
				}
			}
			for _, passes := range slices.Concat(first, second) {
				require.InDelta(t, 20, passes, 4)
			}
		})
	}
}

func TestALongIntervalIsWarnedAbout(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		thinned(r, 0)
		assert.Empty(t, r.warnings())
		r.stop()
		r.cfg.Rings.Ring5.Interval = 5 * time.Minute
		r.start()
		require.Len(t, r.warnings(), 1)
		assert.Contains(t, r.warnings()[0].Message, "over two minutes")
	})
}
