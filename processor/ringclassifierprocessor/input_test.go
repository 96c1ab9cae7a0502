// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/metadata"
)

const (
	cumulative = pmetric.AggregationTemporalityCumulative
	delta      = pmetric.AggregationTemporalityDelta
)

func editPoints(rm pmetric.ResourceMetrics, edit func(pmetric.NumberDataPoint)) {
	eachMetric(rm, func(m pmetric.Metric) {
		points, _, _ := numbers(m)
		for _, p := range points.All() {
			edit(p)
		}
	})
}

func markEnded(rm pmetric.ResourceMetrics) {
	editPoints(rm, func(p pmetric.NumberDataPoint) {
		p.SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
		p.SetDoubleValue(0)
	})
}

// splitByPoint cuts a batch into batches of one point, the worst that the batch processor can do.
func splitByPoint(md pmetric.Metrics) (parts []pmetric.Metrics) {
	for _, rm := range md.ResourceMetrics().All() {
		for i := range countPoints(rm) {
			part := pmetric.NewMetrics()
			rm.CopyTo(part.ResourceMetrics().AppendEmpty())
			n := int64(-1)
			part.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().RemoveIf(func(m pmetric.Metric) bool {
				points, _, _ := numbers(m)
				points.RemoveIf(func(pmetric.NumberDataPoint) bool { n++; return n != i })
				return points.Len() == 0
			})
			parts = append(parts, part)
		}
	}
	return parts
}

func TestEveryFormOfCPUReadsTheSame(t *testing.T) {
	const name = "process.cpu.time"
	// Each form reports 0.2 cores. total is the CPU seconds so far.
	for form, add := range map[string]func(m pmetric.MetricSlice, at time.Time, total float64){
		"no attribute, as ints": func(m pmetric.MetricSlice, at time.Time, total float64) {
			addPoint(addSum(m, name, cumulative), at, 0).SetIntValue(int64(math.Round(total)))
		},
		"state, with wait": func(m pmetric.MetricSlice, at time.Time, total float64) {
			points := addSum(m, name, cumulative)
			addPoint(points, at, total/2, "state", "user")
			addPoint(points, at, total/2, "state", "system")
			addPoint(points, at, total*9, "state", "wait")
		},
		"cpu.mode, with iowait and nice": func(m pmetric.MetricSlice, at time.Time, total float64) {
			points := addSum(m, name, cumulative)
			addPoint(points, at, total/2, "cpu.mode", "user")
			addPoint(points, at, total/2, "cpu.mode", "nice")
			addPoint(points, at, total*9, "cpu.mode", "iowait")
		},
		"both on each point": func(m pmetric.MetricSlice, at time.Time, total float64) {
			points := addSum(m, name, cumulative)
			addPoint(points, at, total, "cpu.mode", "user", "state", "user")
			addPoint(points, at, total, "cpu.mode", "iowait", "state", "wait")
		},
		"each point under both": func(m pmetric.MetricSlice, at time.Time, total float64) {
			addPoint(addSum(m, name, cumulative), at, total, "state", "user")
			addPoint(addSum(m, name, cumulative), at, total, "cpu.mode", "user")
		},
		"delta": func(m pmetric.MetricSlice, at time.Time, _ float64) {
			addPoint(addSum(m, name, delta), at, 3).SetStartTimestamp(pcommon.NewTimestampFromTime(at.Add(-15 * time.Second)))
		},
		"delta without a start": func(m pmetric.MetricSlice, at time.Time, _ float64) {
			addPoint(addSum(m, name, delta), at, 3)
		},
		"a gauge in cores": func(m pmetric.MetricSlice, at time.Time, _ float64) {
			gauge := m.AppendEmpty()
			gauge.SetName(name)
			addPoint(gauge.SetEmptyGauge().DataPoints(), at, 0.2)
		},
		"a counter that resets": func(m pmetric.MetricSlice, at time.Time, total float64) {
			addPoint(addSum(m, name, cumulative), at, math.Mod(total, 20))
		},
	} {
		for how, deliver := range map[string]func(pmetric.Metrics) []pmetric.Metrics{
			"whole": func(md pmetric.Metrics) []pmetric.Metrics { return []pmetric.Metrics{md} },
			"split": splitByPoint,
			"twice": func(md pmetric.Metrics) []pmetric.Metrics { return []pmetric.Metrics{md, md} },
		} {
			t.Run(form+"/"+how, func(t *testing.T) {
				run(t, func(t *testing.T, r *replay) {
					r.start()
					f := r.spawn("a", "worker", 0, 0)
					for i := range 45 {
						md := pmetric.NewMetrics()
						add(f.resource(md), epoch.Add(time.Duration(i)*15*time.Second), float64(3*i))
						for _, part := range deliver(md) {
							r.send(part)
						}
					}
					r.stop()
					assert.Equal(t, 2, f.ring)
					cores, _ := new(r.storedProcess(f)).Cores()
					assert.InEpsilon(t, 0.2, cores, 0.001)
				})
			})
		}
	}
}

func TestBadPointsHarmNobodyAndDoNotStick(t *testing.T) {
	shift := func(d time.Duration) func(pmetric.NumberDataPoint) {
		return func(p pmetric.NumberDataPoint) { p.SetTimestamp(p.Timestamp() + pcommon.Timestamp(d)) }
	}
	for name, spoil := range map[string]func(pmetric.NumberDataPoint){
		"zero time":         func(p pmetric.NumberDataPoint) { p.SetTimestamp(0) },
		"the last instant":  func(p pmetric.NumberDataPoint) { p.SetTimestamp(math.MaxUint64) },
		"1970":              func(p pmetric.NumberDataPoint) { p.SetTimestamp(1) },
		"a day back":        shift(-day),
		"ten minutes ahead": shift(10 * time.Minute),
		"50 years ahead":    shift(50 * 365 * day),
		"NaN":               func(p pmetric.NumberDataPoint) { p.SetDoubleValue(math.NaN()) },
		"infinity":          func(p pmetric.NumberDataPoint) { p.SetDoubleValue(math.Inf(1)) },
		"a huge value":      func(p pmetric.NumberDataPoint) { p.SetDoubleValue(1e30) },
		"a negative value":  func(p pmetric.NumberDataPoint) { p.SetIntValue(-1) },
	} {
		for when, scrapes := range map[string][]int{"first": {0}, "once": {50}, "for a while": {50, 51, 52, 53, 54, 55, 56, 57}} {
			t.Run(name+"/"+when, func(t *testing.T) {
				run(t, func(t *testing.T, r *replay) {
					r.cfg.Rings.Ring2.Budget = 4
					r.cfg.State.MaxAge = time.Hour
					r.cfg.Experiment = &ExperimentConfig{Name: "x", Duration: 3 * time.Hour, Arms: []ArmConfig{{Name: "all", Weight: 1}}}
					r.start()
					others, remote := r.spawnMany(6, "a", "other", 0.1, 1), r.spawn("b", "remote", 0.1, 1)
					victim := r.spawn("a", "victim", 0.01, 40)
					all := slices.Concat(others, []*fake{remote, victim})
					var had []int
					for i := range 160 {
						md := r.next(all...)
						// First in the batch, where it can do the most harm.
						md.ResourceMetrics().Sort(func(a, _ pmetric.ResourceMetrics) bool { return r.fakeOf(a) == victim })
						if slices.Contains(scrapes, i) {
							editPoints(md.ResourceMetrics().At(0), spoil)
						}
						r.send(md)
						r.checkBudgets(all)
						switch {
						case i == 45:
							had = ringsOf(others)
						case i > 45:
							require.Equal(t, had, ringsOf(others), "scrape %d", i)
							require.Equal(t, "all", remote.arm)
						}
						if i == 60 {
							victim.cores = 1
						}
					}
					assert.Equal(t, 1, victim.ring, "it no longer follows its usage")
					assert.Zero(t, r.metric("evictions"))
					assert.InDelta(t, epoch.Unix(), r.metric("experiment_start_time"), 11*60)
					r.stop()
					stored := r.storedProcess(victim)
					assert.Equal(t, victim.last.UnixNano(), stored.Seen)
					assert.InEpsilon(t, 40*mib, stored.Memory.Bytes, 0.01)
				})
			})
		}
	}
}

func TestAHostsClockStepsBack(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rings.Ring2.Budget = 4
		r.start()
		all := r.spawnMany(6, "a", "worker", 0.1, 1)
		r.scrapeFor(20*time.Minute, all...)
		had := ringsOf(all)
		r.now = r.now.Add(-day)
		for _, f := range all {
			f.last = r.now
		}
		for range 5 {
			r.scrape(all...)
			require.Equal(t, had, ringsOf(all))
		}
		all[0].cores = 2
		r.scrapeFor(15*time.Minute, all...)
		assert.Equal(t, 1, all[0].ring)
	})
}

func TestWhatIsNoProcessPassesUntouched(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rings.Ring3.Interval = time.Minute
		r.start()
		for range 3 {
			md := r.next(r.spawn("a", "rollup", 1, 1))
			md.ResourceMetrics().At(0).Resource().Attributes().Remove("process.pid")
			want := clone(md)
			require.NoError(t, r.processor.ConsumeMetrics(t.Context(), md))
			assert.Equal(t, want, r.out)
		}
		assert.Zero(t, r.metric("entries"))
	})
}

func TestAMissingHostIsLoggedOnce(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Identity.Host = []string{"k8s.node.name"}
		r.start()
		all := r.spawnMany(3, "a", "worker", 0, 1)
		r.scrapeFor(time.Minute, all...)
		assert.Equal(t, [6]int{3: 3}, countRings(all))
		require.Len(t, r.warnings(), 1)
		assert.Contains(t, r.warnings()[0].Message, "no host attribute")
	})
}

func TestAFailingConditionDoesNotMatch(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{
			{Name: "broken", Ring: new(0), Conditions: []string{`Substring(resource.attributes["host.name"], 5, 5) == "x"`}},
			rule("sound", 1, "worker"),
		}
		r.start()
		f := r.spawn("a", "worker", 0, 1)
		r.scrapeFor(time.Minute, f)
		assert.Equal(t, 1, f.ring)
		assert.EqualValues(t, 4, r.metric("rule_errors"))
		assert.Len(t, r.warnings(), 1)
	})
}

func TestARuleThatCanNeverMatchIsWarnedAbout(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{{Name: "all", Ring: new(4), Conditions: []string{"true"}}, rule("databases", 0, "postgres")}
		r.start()
		require.Len(t, r.warnings(), 1)
		assert.Contains(t, r.warnings()[0].ContextMap()["detail"], "databases")
	})
}

func TestPodsWithTheRingOnEachPoint(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Identity = IdentityConfig{Workload: []string{"k8s.deployment.name"}, Process: []string{"k8s.pod.uid"}}
		r.cfg.Metrics = MetricsConfig{Memory: "k8s.pod.memory.rss"}
		r.cfg.Target = "datapoint"
		r.cfg.Attribute = "class"
		r.cfg.MinDwell = 0
		r.start()
		for i := range 2 {
			md := pmetric.NewMetrics()
			rm := md.ResourceMetrics().AppendEmpty()
			rm.Resource().Attributes().PutStr("k8s.pod.uid", "0b1c")
			metrics := rm.ScopeMetrics().AppendEmpty().Metrics()
			addPoint(addSum(metrics, "k8s.pod.memory.rss", cumulative), epoch.Add(time.Duration(i)*time.Minute), 300*mib)
			metrics.AppendEmpty().SetEmptyGauge().DataPoints().AppendEmpty()
			metrics.AppendEmpty().SetEmptyHistogram().DataPoints().AppendEmpty()
			metrics.AppendEmpty().SetEmptyExponentialHistogram().DataPoints().AppendEmpty()
			metrics.AppendEmpty().SetEmptySummary().DataPoints().AppendEmpty()
			require.NoError(t, r.processor.ConsumeMetrics(t.Context(), md))
		}
		rm := r.out.ResourceMetrics().At(0)
		var labels []map[string]any
		eachPoint(rm, func(p point) { labels = append(labels, p.attributes.AsRaw()) })
		assert.Equal(t, slices.Repeat([]map[string]any{{"class": int64(2)}}, 5), labels)
		assert.Equal(t, 1, rm.Resource().Attributes().Len())
		assert.Empty(t, r.warnings())
	})
}

func TestNoCommandLineIsStored(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Identity.Workload = []string{"process.executable.name", "process.command_line"}
		r.start()
		f := r.spawn("a", "worker", 0, 1)
		for _, line := range []string{"worker --password=hunter2", "worker --password=hunter3"} {
			md := r.next(f)
			md.ResourceMetrics().At(0).Resource().Attributes().PutStr("process.command_line", line)
			r.send(md)
		}
		r.stop()
		file, err := os.ReadFile(r.cfg.State.Path)
		require.NoError(t, err)
		assert.NotContains(t, string(file), "hunter")
		assert.Len(t, r.stored().Processes, 2, "it still tells workloads apart")
	})
}

func TestPipelinesShareOneStoreUnderConcurrentCalls(t *testing.T) {
	cfg, factory, set := testConfig(t), NewFactory(), processortest.NewNopSettings(metadata.Type)
	cfg.State.FlushInterval = time.Millisecond
	cfg.Rings.Ring3.Budget = 100
	var pipelines [4]processor.Metrics
	var sinks [4]consumertest.MetricsSink
	for i := range pipelines {
		var err error
		pipelines[i], err = factory.CreateMetrics(t.Context(), set, cfg, &sinks[i])
		require.NoError(t, err)
		require.NoError(t, pipelines[i].Start(t.Context(), componenttest.NewNopHost()))
	}

	const each, scrapes = 50, 20
	var wg sync.WaitGroup
	for scrape := range scrapes {
		for i, pipeline := range pipelines {
			wg.Go(func() {
				md := pmetric.NewMetrics()
				for pid := range each {
					(&fake{host: "a", name: "worker", pid: i*each + pid, mib: 1}).scrape(md, epoch.Add(time.Duration(scrape)*15*time.Second))
				}
				assert.NoError(t, pipeline.ConsumeMetrics(t.Context(), md))
			})
		}
		wg.Wait()
	}
	var counts [ringstore.Rings]int
	for i, pipeline := range pipelines {
		for _, rm := range sinks[i].AllMetrics()[scrapes-1].ResourceMetrics().All() {
			ring, _ := rm.Resource().Attributes().Get("ring")
			counts[ring.Int()]++
		}
		require.NoError(t, pipeline.Shutdown(t.Context()))
	}
	assert.Equal(t, [6]int{3: 100, 4: 100}, counts, "the budget is shared")
	contents, err := ringstore.Read(cfg.State.Path)
	require.NoError(t, err)
	assert.Len(t, contents.Processes, each*len(pipelines))
}
