// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// gateway is the built collector, between an OTLP sender and a sink. It has no
// queue, so a batch has reached the sink when its sender gets the answer.
type gateway struct {
	*rig.Collector
	setup          rig.Setup
	t              *testing.T
	sink           *rig.Sink
	endpoint, path string
}

// newGateway takes YAML to merge over the config. It does not start the collector.
func newGateway(t *testing.T, overlay string) *gateway {
	g := &gateway{t: t, sink: rig.NewSink(t), endpoint: rig.Endpoint(t), path: filepath.Join(t.TempDir(), "rings.db")}
	g.setup.Overlay, g.setup.Config = overlay, fmt.Sprintf(`
receivers:
  otlp: {protocols: {http: {endpoint: %s}}}
processors:
  ringclassifier:
    state: {path: %s, flush_interval: 20ms, max_entries: 100000}
exporters:
  otlp_http: {endpoint: %s, compression: none, sending_queue: {enabled: false}}
service:
  pipelines:
    metrics: {receivers: [otlp], processors: [ringclassifier], exporters: [otlp_http]}
`, g.endpoint, g.path, g.sink.URL)
	return g
}

func (g *gateway) start() { g.Collector = g.setup.Start(g.t) }

// pass sends a batch, and returns the resources that have come out.
func (g *gateway) pass(md pmetric.Metrics) []pmetric.ResourceMetrics {
	require.NoError(g.t, rig.SendMetrics(g.endpoint, md))
	return g.drain()
}

func (g *gateway) drain() (out []pmetric.ResourceMetrics) {
	for _, md := range g.sink.Metrics.Drain() {
		for _, rm := range md.ResourceMetrics().All() {
			out = append(out, rm)
		}
	}
	return out
}

func attribute(rm pmetric.ResourceMetrics, name string) string {
	if v, ok := rm.Resource().Attributes().Get(name); ok {
		return v.AsString()
	}
	return ""
}

func metricsOf(rm pmetric.ResourceMetrics) (metrics []pmetric.Metric) {
	for _, scope := range rm.ScopeMetrics().All() {
		for _, m := range scope.Metrics().All() {
			metrics = append(metrics, m)
		}
	}
	return metrics
}

// The JSON of "bulkhead rings", as a script would read it.
type (
	answer struct {
		Processes   []listed
		Experiments []struct {
			Name, State string
			Arms        []arm
		}
	}
	listed struct {
		Host, Process, Reason string
		Ring                  int
		Present, Suspect      bool
		FirstSeen             string `json:"first_seen"`
	}
	arm struct {
		Name        string
		Processes   int
		PointsIn    int `json:"points_in"`
		PointsOut   int `json:"points_out"`
		PointsSaved int `json:"points_saved"`
	}
)

// ask runs a subcommand of "bulkhead rings" on the gateway's file.
func (g *gateway) ask(verb string, args ...string) (a answer) {
	cmd := exec.Command(rig.Binary(g.t, "bulkhead"), append([]string{"rings", verb, "--json", g.path}, args...)...)
	require.NoError(g.t, json.Unmarshal([]byte(rig.Output(g.t, cmd)), &a))
	return a
}
