// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const telemetry = "otelcol_processor_ringclassifier_"

// ordinaryHost has processes whose usage calls for ring 3, each a workload of its own.
func ordinaryHost(processes int) *host {
	h := newHost("a")
	for pid := range processes {
		h.add(pid, fmt.Sprint("worker-", pid), 0.01, 1)
	}
	return h
}

func TestAnExperimentOutlivesAKillAndAReload(t *testing.T) {
	g := newGateway(t, `
processors:
  ringclassifier:
    experiment:
      name: slower-ring-3
      duration: 30m
      arms:
        - {name: control, weight: 70}
        - {name: lean, weight: 30, rings: {ring_3: {interval: 2m}}}
`)
	g.start()
	h, armOf, want := ordinaryHost(60), map[string]string{}, []arm{{Name: "control"}, {Name: "lean"}}
	stored := func() bool {
		found := g.ask("experiments").Experiments
		return len(found) == 1 && slices.Equal(want, found[0].Arms)
	}
	for age := time.Duration(0); age < 30*time.Minute; age += 30 * time.Second {
		for _, rm := range g.pass(h.scrape(age)) {
			pid, name := attribute(rm, "process.pid"), attribute(rm, "bulkhead.arm")
			a := &want[slices.IndexFunc(want, func(a arm) bool { return a.Name == name })]
			if age == 0 {
				armOf[pid] = name
				a.Processes++
			}
			require.Equal(t, armOf[pid], name)
			a.PointsOut += pointsEach
		}
		for i := range want {
			want[i].PointsIn += want[i].Processes * pointsEach
			want[i].PointsSaved = want[i].PointsIn - want[i].PointsOut
		}
		switch age {
		case 10 * time.Minute:
			rig.Until(t, "the counts to be flushed", stored)
			g.Kill()
			g.start()
		case 20 * time.Minute:
			g.Reload()
		}
	}
	for _, age := range []time.Duration{30 * time.Minute, 31 * time.Minute} {
		out := g.pass(h.scrape(age))
		require.Len(t, out, 60)
		require.False(t, slices.ContainsFunc(out, func(rm pmetric.ResourceMetrics) bool { return attribute(rm, "bulkhead.arm") != "" }))
	}
	rig.Until(t, "the result to be flushed", func() bool { return stored() && g.ask("experiments").Experiments[0].State == "finished" })
	assert.Zero(t, want[0].PointsSaved)
	assert.InEpsilon(t, 0.75*float64(want[1].PointsIn), want[1].PointsSaved, 0.05)
	assert.EqualValues(t, want[1].PointsOut, g.Telemetry().Select(telemetry+"experiment_points_out", "arm", "lean").Sum())
	g.Stop()
}

func TestALeakIsStillSuspectedAfterAKill(t *testing.T) {
	g, h := newGateway(t, ""), ordinaryHost(1)
	g.start()
	suspected := func(age time.Duration) bool {
		h.processes[0].mib = 1024 + 1024*age.Hours()
		return slices.ContainsFunc(metricsOf(g.pass(h.scrape(age))[0]), func(m pmetric.Metric) bool { return m.Name() == "bulkhead.memory.growth_rate" })
	}
	for age := time.Duration(0); age < 2*time.Hour; age += time.Minute {
		require.Equal(t, age >= 50*time.Minute, suspected(age), "at %s", age)
	}
	rig.Until(t, "the suspicion to be flushed", func() bool {
		all := g.ask("list").Processes
		return len(all) == 1 && all[0].Suspect
	})
	assert.Equal(t, 1, strings.Count(g.Log(), "Suspected memory leak"))
	g.Kill()
	g.start()
	assert.True(t, suspected(2*time.Hour+5*time.Minute))
	assert.Equal(t, "leak", g.ask("explain", "worker-0").Processes[0].Reason)
	assert.EqualValues(t, 1, g.Telemetry().Select(telemetry+"suspects").Sum())
}

func TestScrapesThatBatchHasSplitPassWholeOrNotAtAll(t *testing.T) {
	g, h := newGateway(t, `
processors:
  batch: {send_batch_size: 5, send_batch_max_size: 5}
  ringclassifier: {rings: {ring_3: {interval: 2m}}}
service: {pipelines: {metrics: {processors: [batch, ringclassifier]}}}
`), ordinaryHost(20)
	g.start()
	for scrape := range 33 {
		require.NoError(t, rig.SendMetrics(g.endpoint, h.scrape(time.Duration(scrape)*15*time.Second)))
	}
	g.Stop()

	// Each process has timestamps of its own.
	points, passes := map[time.Time]int{}, map[string]int{}
	for _, rm := range g.drain() {
		for _, m := range metricsOf(rm) {
			for _, p := range m.Sum().DataPoints().All() {
				points[p.Timestamp().AsTime()]++
				if points[p.Timestamp().AsTime()] == 1 {
					passes[attribute(rm, "process.pid")]++
				}
			}
		}
	}
	for at, n := range points {
		require.Equal(t, pointsEach, n, "the scrape at %s", at)
	}
	require.Len(t, passes, 20)
	for pid, n := range passes {
		assert.Equal(t, 5, n, "scrapes of PID %s in eight minutes", pid)
	}
}

func TestASecondCollectorWaitsForTheLock(t *testing.T) {
	first, h := newGateway(t, ""), ordinaryHost(3)
	second := newGateway(t, fmt.Sprintf("processors: {ringclassifier: {state: {path: %s}}}", first.path))
	second.path = first.path
	first.start()
	second.start()
	second.WaitLog("it is locked, perhaps by another collector")
	assert.Len(t, second.pass(h.scrape(0)), 3)
	assert.Empty(t, first.ask("list").Processes)

	first.Kill()
	second.WaitLog("Ring state is being saved again")
	assert.Len(t, second.ask("list").Processes, 3)
	assert.Equal(t, 1, strings.Count(second.Log(), "Cannot save ring state"))
	assert.NoFileExists(t, first.path+".damaged")
}

func TestAProcessThatRegainsItsSeatKeepsItsHistory(t *testing.T) {
	one, other := rig.Burner(t, "ring-seat-one"), rig.Burner(t, "ring-seat-other")
	other.Signal(syscall.SIGSTOP)
	g := newGateway(t, `
receivers:
  cappedprocess:
    collection_interval: 100ms
    initial_delay: 0s
    max_processes: 1
    include: {names: [ring-seat-one, ring-seat-other], match_type: strict}
service: {pipelines: {metrics: {receivers: [cappedprocess]}}}
`)
	g.start()
	pid := strconv.Itoa(one.PID())
	await := func(present bool) listed {
		rig.Until(t, fmt.Sprint("the process to be present: ", present), func() bool {
			return slices.ContainsFunc(g.ask("list", "--all").Processes, func(p listed) bool { return p.Process == pid && p.Present == present })
		})
		return g.ask("explain", pid).Processes[0]
	}
	seated := await(true)
	one.Signal(syscall.SIGSTOP)
	other.Signal(syscall.SIGCONT)
	await(false)
	other.Signal(syscall.SIGSTOP)
	one.Signal(syscall.SIGCONT)
	assert.Equal(t, seated, await(true))
}
