// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package cappedprocess tests the receiver in the built collector, beside host_metrics.
package cappedprocess

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// allFeatures turns on all that there is for services, groups, disk, descriptors and growth, as the inside of a YAML flow map.
const allFeatures = `group_by: [service.name], rank_by: [cpu, memory, disk, open_files, growth], max_processes_per_group: 5,
  services: [{name: billing, command_line: 'billing(-\d+)?\.jar', expected: true}], always: {services: [billing]},
  metrics: {
    bulkhead.group.cpu.time: {enabled: true}, bulkhead.group.processes: {enabled: true}, bulkhead.group.expected: {enabled: true},
    bulkhead.group.starts: {enabled: true}, bulkhead.group.exits: {enabled: true},
    bulkhead.group.restarts: {enabled: true}, bulkhead.group.oom_kills: {enabled: true},
    bulkhead.group.open_files.utilization: {enabled: true}, bulkhead.group.storage.io: {enabled: true},
    bulkhead.process.storage.io: {enabled: true}}`

// collector has one receiver, and sends each scrape to a sink as one batch.
type collector struct {
	*rig.Collector
	tb   testing.TB
	sink *rig.Sink
}

// startOurs runs cappedprocess. settings is the inside of a YAML flow map.
func startOurs(tb testing.TB, setup rig.Setup, interval time.Duration, settings string) *collector {
	return start(tb, setup, "cappedprocess", interval, settings)
}

// startPeer runs the process scraper of host_metrics. Its errors are muted, which spares it their cost.
func startPeer(tb testing.TB, setup rig.Setup, interval time.Duration, settings string) *collector {
	setup.Binary = rig.Binary(tb, "otelcol-hostmetrics")
	return start(tb, setup, "host_metrics", interval, "scrapers: {process: {mute_process_all_errors: true, "+settings+"}}")
}

func start(tb testing.TB, setup rig.Setup, receiver string, interval time.Duration, settings string) *collector {
	sink := rig.NewSink(tb)
	// The oldest Collector that the receiver supports knows the exporter only as otlphttp.
	setup.Config = fmt.Sprintf(`
receivers: {%s: {collection_interval: %s, initial_delay: 0s, %s}}
exporters: {otlphttp: {endpoint: %q}}
service: {pipelines: {metrics: {receivers: [%[1]s], exporters: [otlphttp]}}}
`, receiver, interval, settings, sink.URL)
	return &collector{Collector: setup.Start(tb), tb: tb, sink: sink}
}

func (c *collector) next() scrape { return parse(c.sink.Metrics.Next(c.tb)) }

// nextAfter returns the first scrape that began after a moment.
func (c *collector) nextAfter(moment time.Time) scrape {
	for {
		if s := c.next(); s[0].at.After(moment) {
			return s
		}
	}
}

// counted returns one of the receiver's own metrics.
func (c *collector) counted(name string, labels ...string) float64 {
	samples := c.Telemetry()
	name = "otelcol_cappedprocess_" + name
	found := append(samples.Select(name, labels...), samples.Select(name+"_total", labels...)...)
	require.NotEmpty(c.tb, found, name)
	return found.Sum()
}

// resource is a process or a rollup that has values.
type resource struct {
	labels map[string]any
	// values has keys such as "process.cpu.time state=user", and shapes has the type and unit of each.
	values    map[string]float64
	shapes    map[string]string
	start, at time.Time
}

type scrape []resource

func parse(md pmetric.Metrics) (s scrape) {
	for _, rm := range md.ResourceMetrics().All() {
		r := resource{labels: rm.Resource().Attributes().AsRaw(), values: map[string]float64{}, shapes: map[string]string{}}
		for _, m := range rm.ScopeMetrics().At(0).Metrics().All() {
			var points pmetric.NumberDataPointSlice
			shape := fmt.Sprint(rm.SchemaUrl(), " ", m.Type(), " ", m.Unit())
			if m.Type() == pmetric.MetricTypeSum {
				points = m.Sum().DataPoints()
				shape = fmt.Sprint(shape, " ", m.Sum().AggregationTemporality(), " ", m.Sum().IsMonotonic())
			} else {
				points = m.Gauge().DataPoints()
			}
			for _, p := range points.All() {
				if p.Flags().NoRecordedValue() {
					continue
				}
				key := m.Name()
				for name, value := range p.Attributes().All() {
					key += " " + name + "=" + value.Str()
				}
				r.values[key] = p.DoubleValue() + float64(p.IntValue())
				r.shapes[key] = fmt.Sprint(shape, " ", p.ValueType())
				r.start = p.StartTimestamp().AsTime()
				r.at = p.Timestamp().AsTime()
			}
		}
		if len(r.values) > 0 {
			s = append(s, r)
		}
	}
	return s
}

func (s scrape) pid(pid int) *resource {
	for i := range s {
		if s[i].labels["process.pid"] == int64(pid) {
			return &s[i]
		}
	}
	return nil
}

// processes counts the seats and the members of all rollups.
func (s scrape) processes() (n int) {
	for _, r := range s {
		if r.labels["bulkhead.rollup"] == true {
			n += int(r.values["bulkhead.process.count"])
		} else {
			n++
		}
	}
	return n
}

// wakeSome makes a random 5% of the sleepers run for a moment.
func wakeSome(tb testing.TB, pids []int, random *rand.Rand) {
	for _, i := range random.Perm(len(pids))[:len(pids)/20] {
		require.NoError(tb, syscall.Kill(pids[i], syscall.SIGSTOP))
		require.NoError(tb, syscall.Kill(pids[i], syscall.SIGCONT))
	}
}
