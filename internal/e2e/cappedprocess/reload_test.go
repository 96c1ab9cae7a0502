// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cappedprocess

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// idlers are processes called cp-idle. A later one is a little larger: too little to take a seat
// from an earlier one, but enough to win it when a new run gives out the seats afresh.
type idlers struct {
	program string
	padding []string
	all     []*rig.Process
}

func newIdlers(t *testing.T, n int) *idlers {
	i := &idlers{program: rig.Renamed(t, "sh", "cp-idle")}
	i.add(t, n)
	return i
}

func (i *idlers) add(t *testing.T, n int) {
	for range n {
		cmd := exec.Command(i.program, append([]string{"-c", "echo ready; read line"}, i.padding...)...)
		_, err := cmd.StdinPipe()
		require.NoError(t, err)
		i.all = append(i.all, rig.Launch(t, cmd))
	}
	for _, p := range i.all {
		p.WaitLog("ready")
	}
	i.padding = append(i.padding, slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 3)...)
}

// lastValues is a backend that, like Prometheus, counts a series until a marker ends it.
type lastValues map[string]time.Time

func (l lastValues) add(md pmetric.Metrics) {
	for _, rm := range md.ResourceMetrics().All() {
		labels := rm.Resource().Attributes().AsRaw()
		id := fmt.Sprint(labels["service.name"], " ", labels["process.pid"])
		for _, m := range rm.ScopeMetrics().At(0).Metrics().All() {
			if m.Name() != "process.memory.usage" {
				continue
			}
			point := m.Sum().DataPoints().At(0)
			l[id] = point.Timestamp().AsTime()
			if point.Flags().NoRecordedValue() {
				delete(l, id)
			}
		}
	}
}

func TestNoSeriesOutlivesAReloadOrAStop(t *testing.T) {
	requireSeriesEnd(t, 1, rig.Setup{Config: "service: {pipelines: {metrics: {receivers: [cappedprocess]}}}"})
}

func TestNoSeriesOfTheAgentExampleOutlivesAReloadOrAStop(t *testing.T) {
	// Every ring is thinned and the batch is large, so the markers must get through both.
	requireSeriesEnd(t, 2, rig.Setup{
		Config:  rig.Example(t, "agent.yaml"),
		Overlay: "processors: {ringclassifier: {rings: {ring_3: {interval: 2s}, ring_4: {interval: 2s}, ring_5: {interval: 2s}}}}",
		Env:     []string{"STATE_DIRECTORY=" + t.TempDir()},
	})
}

func requireSeriesEnd(t *testing.T, rollups int, setup rig.Setup) {
	const seats = 10
	processes := newIdlers(t, 2*seats)
	sink := rig.NewSink(t)
	setup.Overlay += fmt.Sprintf(`
receivers:
  cappedprocess: {collection_interval: 100ms, initial_delay: 0s, scrape_process_delay: 0s, max_processes: %d, max_processes_per_group: 0, include: {names: [cp-idle]}}
exporters: {otlphttp: {endpoint: %q, sending_queue: {num_consumers: 1}}}
service: {pipelines: {metrics: {exporters: [otlphttp]}}}
`, seats, sink.URL)
	c := setup.Start(t)

	backend := lastValues{}
	awaitEverySeat := func() []string {
		began := time.Now()
		rig.Until(t, "a new point for each seat", func() bool {
			backend.add(sink.Metrics.Next(t))
			return len(slices.DeleteFunc(slices.Collect(maps.Values(backend)), began.After)) >= seats+rollups
		})
		return slices.Sorted(maps.Keys(backend))
	}
	before := awaitEverySeat()
	processes.add(t, seats/2)
	c.Reload()
	after := awaitEverySeat()
	require.NotEqual(t, before, after, "the reload changed no seat")
	require.Len(t, after, seats+rollups)

	c.Stop()
	for _, md := range sink.Metrics.Drain() {
		backend.add(md)
	}
	require.Empty(t, backend)
}
