// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package released

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// checkDeclaredMetrics compares the metadata.yaml files, from which the code that names metrics is generated.
// That covers units, types and attribute values, and the metrics that a healthy collector never emits.
func checkDeclaredMetrics(t *testing.T, release, today version) {
	sections := regexp.MustCompile(`^(type|feature_gates|resource_attributes|attributes|metrics|telemetry)\b`)
	prose := regexp.MustCompile(`::(description|extended_documentation|stability|stage|reference_url)\b`)
	declared := func(v version) []string {
		var facts []string
		for _, name := range rig.Glob(t, v.root, "*/*/metadata.yaml") {
			walk(t, readFile(t, v.root, name), func(path string, node *yaml.Node) {
				if node.Kind == yaml.ScalarNode && sections.MatchString(path) && !prose.MatchString(path) {
					facts = append(facts, fmt.Sprintf("%s: %s: %s", name, path, node.Value))
				}
			})
		}
		return facts
	}
	assertKept(t, declared(release), declared(today))
}

// notProvoked lists the telemetry that needs span events, a fault or a long run. Only its declaration is compared.
var notProvoked = []string{
	"connector_routingfilter_span_events",
	"processor_routingfilter_span_events",
	"selfprofiler_errors",
	"selfprofiler_profiles_skipped",
	"selfprofiler_receiver_skipped_files",
	"selfprofiler_snapshots_deleted",
	"selfprofiler_time_to_limit",
}

// checkEmittedMetrics runs both collectors. Today's must export the series and attributes that
// the release exports, and serve the telemetry that the release declares.
func checkEmittedMetrics(t *testing.T, release, today version) {
	collector, sink := startBusy(t, release)
	rig.Until(t, "the release to export", func() bool { return len(sink.Metrics.All()) >= 3 && len(sink.Profiles.All()) > 0 })
	collector.Stop()
	released := append(exported(sink), declaredTelemetry(t, release)...)
	t.Logf("the release has %d facts", len(missing(released, nil)))

	collector, sink = startBusy(t, today)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		released = missing(released, append(exported(sink), served(collector)...))
		assert.Empty(c, released, "the release had these")
	}, rig.Patience, 200*time.Millisecond)
}

// startBusy runs busy.yaml for the second time, so that there is an earlier run to tell of.
func startBusy(t *testing.T, v version) (*rig.Collector, *rig.Sink) {
	setup := rig.Setup{Binary: v.collector, Config: readFile(t, "testdata", "busy.yaml"), Args: []string{profilesGate}, Dir: t.TempDir()}
	setup.Env = []string{"SINK=" + rig.NewSink(t).URL}
	setup.Start(t).Stop()
	sink := rig.NewSink(t)
	setup.Env = []string{"SINK=" + sink.URL}
	return setup.Start(t), sink
}

// exported empties the sink, and lists the names of the metrics and attributes that were in it.
func exported(sink *rig.Sink) []string {
	var facts []string
	for _, batch := range sink.Metrics.Drain() {
		for _, resource := range batch.ResourceMetrics().All() {
			for key, value := range resource.Resource().Attributes().All() {
				facts = append(facts, fmt.Sprintf("a process has %s, a %s", key, value.Type()))
			}
			for _, scope := range resource.ScopeMetrics().All() {
				for _, metric := range scope.Metrics().All() {
					facts = append(facts, describe(scope.Scope().Name(), metric)...)
				}
			}
		}
	}
	for _, batch := range sink.Profiles.Drain() {
		for _, resource := range batch.ResourceProfiles().All() {
			for key, value := range resource.Resource().Attributes().All() {
				facts = append(facts, fmt.Sprintf("a profile has %s, a %s", key, value.Type()))
			}
		}
	}
	return facts
}

func describe(scope string, metric pmetric.Metric) []string {
	facts := []string{fmt.Sprintf("%s is a %s in %s, from %s", metric.Name(), metric.Type(), metric.Unit(), scope)}
	var points pmetric.NumberDataPointSlice
	if metric.Type() == pmetric.MetricTypeSum {
		points = metric.Sum().DataPoints()
	} else {
		points = metric.Gauge().DataPoints()
	}
	for _, point := range points.All() {
		for key, value := range point.Attributes().All() {
			facts = append(facts, fmt.Sprintf("%s has %s=%s", metric.Name(), key, value.AsString()))
		}
	}
	return facts
}

// declaredTelemetry names the metrics and their labels as served does.
func declaredTelemetry(t *testing.T, v version) []string {
	var facts []string
	for _, file := range rig.Glob(t, v.root, "*/*/metadata.yaml") {
		var metadata struct {
			Telemetry struct {
				Metrics map[string]struct{ Attributes []string }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(readFile(t, v.root, file)), &metadata))
		for name, metric := range metadata.Telemetry.Metrics {
			if slices.Contains(notProvoked, name) {
				continue
			}
			facts = append(facts, "otelcol_"+name)
			for _, attribute := range metric.Attributes {
				facts = append(facts, "otelcol_"+name+" has "+strings.ReplaceAll(attribute, ".", "_"))
			}
		}
	}
	require.NotEmpty(t, facts)
	return facts
}

func served(collector *rig.Collector) []string {
	var facts []string
	for _, sample := range collector.Telemetry() {
		facts = append(facts, sample.Name)
		for label := range sample.Labels {
			facts = append(facts, sample.Name+" has "+label)
		}
	}
	return facts
}
