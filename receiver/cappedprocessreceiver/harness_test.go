// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/metadatatest"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const nameKey = "process.executable.name"

// everything enables each optional metric and attribute of Linux.
const everything = `
metrics:
  process.context_switches: {enabled: true}
  process.cpu.utilization: {enabled: true}
  process.disk.operations: {enabled: true}
  process.memory.utilization: {enabled: true}
  process.open_file_descriptors: {enabled: true}
  process.paging.faults: {enabled: true}
  process.signals_pending: {enabled: true}
  process.threads: {enabled: true}
  process.uptime: {enabled: true}
resource_attributes:
  bulkhead.command_line.hash: {enabled: true}
  container.id: {enabled: true}
  k8s.pod.uid: {enabled: true}
  process.cgroup: {enabled: true}
  process.linux.cgroup: {enabled: true}
  systemd.unit: {enabled: true}
`

// groupMetrics enables the metrics that host_metrics has no counterpart of, as keys of metrics.
const groupMetrics = `
  bulkhead.group.cpu.time: {enabled: true}
  bulkhead.group.exits: {enabled: true}
  bulkhead.group.expected: {enabled: true}
  bulkhead.group.oom_kills: {enabled: true}
  bulkhead.group.open_files.utilization: {enabled: true}
  bulkhead.group.processes: {enabled: true}
  bulkhead.group.restarts: {enabled: true}
  bulkhead.group.starts: {enabled: true}
  bulkhead.group.storage.io: {enabled: true}
  bulkhead.process.storage.io: {enabled: true}
`

func loadConfig(text string) (*Config, error) {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(text))
	if err != nil {
		return nil, err
	}
	conf, err := retrieved.AsConf()
	if err != nil {
		return nil, err
	}
	cfg := createDefaultConfig().(*Config)
	if err := conf.Unmarshal(cfg); err != nil {
		return nil, err
	}
	// The function that validates each part of a config has moved between Collector releases, so we name the parts.
	return cfg, errors.Join(cfg.Validate(), cfg.ControllerConfig.Validate())
}

// harness is a started scraper that the test drives, with its logs, telemetry and statuses.
type harness struct {
	*processScraper
	t        *testing.T
	logs     *observer.ObservedLogs
	own      *componenttest.Telemetry
	statuses []componentstatus.Status
}

func start(t *testing.T, format string, args ...any) *harness {
	t.Helper()
	cfg, err := loadConfig(fmt.Sprintf(format, args...))
	require.NoError(t, err)
	core, logs := observer.New(zap.InfoLevel)
	h := &harness{t: t, logs: logs, own: componenttest.NewTelemetry()}
	set := metadatatest.NewSettings(h.own)
	set.Logger = zap.New(core)
	h.processScraper, err = newScraper(cfg, set)
	require.NoError(t, err)
	require.NoError(t, h.Start(t.Context(), h))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		require.NoError(t, h.Shutdown(ctx))
		require.NoError(t, h.own.Shutdown(ctx))
	})
	return h
}

func (*harness) GetExtensions() map[component.ID]component.Component { return nil }

func (h *harness) Report(e *componentstatus.Event) { h.statuses = append(h.statuses, e.Status()) }

// on makes the scraper read src instead of this machine.
func (h *harness) on(src source.Source) *harness {
	h.scanner.source = src
	h.scanner.census = census.New(h.scanner.policy, src)
	return h
}

func (h *harness) next() batch {
	h.t.Helper()
	md, err := h.ScrapeMetrics(h.t.Context())
	require.NoError(h.t, err)
	return flatten(h.t, md)
}

func (h *harness) warnings() []string {
	var messages []string
	for _, entry := range h.logs.FilterLevelExact(zap.WarnLevel).All() {
		messages = append(messages, entry.Message)
	}
	return messages
}

// counted returns a metric of the receiver's own telemetry. label is nothing, or a key and a value.
func (h *harness) counted(name string, label ...string) (sum int64) {
	h.t.Helper()
	m, err := h.own.GetMetric("otelcol_cappedprocess_" + name)
	require.NoError(h.t, err)
	var points []metricdata.DataPoint[int64]
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	}
	for _, p := range points {
		if len(label) == 0 {
			sum += p.Value
		} else if v, _ := p.Attributes.Value(attribute.Key(label[0])); v.AsString() == label[1] {
			sum += p.Value
		}
	}
	return sum
}

// resource is one resource as a backend sees it.
type resource struct {
	labels map[string]string
	// values has keys such as "process.memory.usage" and "process.cpu.time/user".
	values    map[string]float64
	counters  map[string]bool
	start, at pcommon.Timestamp
}

func (r resource) cpu() float64 {
	return r.values["process.cpu.time/user"] + r.values["process.cpu.time/system"]
}

type batch struct{ live, ended []resource }

// flatten also checks what holds for every batch.
func flatten(t require.TestingT, md pmetric.Metrics) batch {
	var b batch
	for _, rm := range md.ResourceMetrics().All() {
		r := resource{labels: map[string]string{}, values: map[string]float64{}, counters: map[string]bool{}}
		for key, value := range rm.Resource().Attributes().All() {
			r.labels[key] = value.AsString()
			require.True(t, utf8.ValidString(value.AsString()), "%s is %q", key, value.AsString())
		}
		markers := 0
		for _, m := range rm.ScopeMetrics().At(0).Metrics().All() {
			for _, point := range pointsOf(m).All() {
				key := m.Name()
				for _, value := range point.Attributes().All() {
					key += "/" + value.Str()
				}
				r.values[key] = point.DoubleValue() + float64(point.IntValue())
				r.counters[key] = m.Type() == pmetric.MetricTypeSum && m.Sum().IsMonotonic()
				r.start = point.StartTimestamp()
				r.at = point.Timestamp()
				if point.Flags().NoRecordedValue() {
					markers++
				}
			}
		}
		if markers == 0 {
			b.live = append(b.live, r)
			continue
		}
		require.Len(t, r.values, markers, "a resource mixes markers and values")
		require.Empty(t, b.live, "markers come first")
		b.ended = append(b.ended, r)
	}
	return b
}

// find returns the first resource with the label, or one without labels or values.
func find(resources []resource, key string, value any) resource {
	for _, r := range resources {
		if r.labels[key] == fmt.Sprint(value) {
			return r
		}
	}
	return resource{}
}

func (b batch) pid(pid int) resource { return find(b.live, "process.pid", pid) }

func (b batch) rollups() (found []resource) {
	for _, r := range b.live {
		if r.labels["bulkhead.rollup"] == "true" {
			found = append(found, r)
		}
	}
	return found
}

func (b batch) rollup(name string) resource { return find(b.rollups(), nameKey, name) }

func (b batch) service(name string) resource { return find(b.rollups(), "service.name", name) }

func (b batch) sum(key string) (sum float64) {
	for _, r := range b.live {
		sum += r.values[key]
	}
	return sum
}

// processes counts the seats and the members of all rollups.
func (b batch) processes() int {
	return len(b.live) - len(b.rollups()) + int(b.sum("bulkhead.process.count"))
}
