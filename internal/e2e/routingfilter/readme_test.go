// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// readmeExample returns the first config in a module's README. Its receiver listens on endpoint alone.
func readmeExample(t *testing.T, module, endpoint string) string {
	config := rig.CodeBlocks(t, filepath.Join(rig.Root(t), module, "README.md"), "yaml")[0]
	require.Contains(t, config, "      grpc:\n")
	return strings.Replace(config, "      grpc:\n", fmt.Sprintf("      http: {endpoint: %q}\n", endpoint), 1)
}

func TestProcessorExampleKeepsAnErrorWithNoSeverityNumber(t *testing.T) {
	endpoint, sink := rig.Endpoint(t), rig.NewSink(t)
	config := readmeExample(t, "processor/routingfilterprocessor", endpoint)
	rig.Setup{
		Config:  config,
		Overlay: fmt.Sprintf("{exporters: {otlp_http: %s}, service: {pipelines: {logs: {exporters: [otlp_http]}}}}", exporter(sink.URL)),
	}.Start(t)

	ld := plog.NewLogs()
	records := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for text, number := range map[string]plog.SeverityNumber{"ERROR": 0, "": 0, "TRACE": 1, "DEBUG4": 8, "INFO": 9} {
		record := records.AppendEmpty()
		record.SetSeverityText(text)
		record.SetSeverityNumber(number)
	}
	require.NoError(t, rig.SendLogs(endpoint, ld))
	var kept []string
	for _, record := range sink.Logs.Next(t).ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
		kept = append(kept, record.SeverityText())
	}
	assert.ElementsMatch(t, []string{"ERROR", "", "INFO"}, kept)

	report := rig.Output(t, exec.Command(rig.Binary(t, "bulkhead"), "filter", "explain", rig.WriteFile(t, "config.yaml", config)))
	assert.NotContains(t, report, "warning")
}

// Rings do not count disk I/O, so the heaviest writer may be in any of them.
func TestConnectorExampleKeepsTheDiskIOOfEveryRing(t *testing.T) {
	endpoint, premium, cheap := rig.Endpoint(t), rig.NewSink(t), rig.NewSink(t)
	config := readmeExample(t, "connector/routingfilterconnector", endpoint)
	config = strings.NewReplacer(
		`{endpoint: "premium.example.com:4317"}`, exporter(premium.URL),
		`{endpoint: "cheap.example.com:4317"}`, exporter(cheap.URL),
		"otlp_grpc", "otlp_http",
	).Replace(config)
	require.NotContains(t, config, "example.com")
	rig.Start(t, config)

	md := pmetric.NewMetrics()
	for ring := range int64(6) {
		resource := md.ResourceMetrics().AppendEmpty()
		resource.Resource().Attributes().PutInt("ring", ring)
		metric := resource.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
		metric.SetName("process.disk.io")
		metric.SetEmptySum().DataPoints().AppendEmpty().SetIntValue(1 << 30)
	}
	require.NoError(t, rig.SendMetrics(endpoint, md))
	assert.Equal(t, 6, cheap.Metrics.Next(t).DataPointCount())
	assert.Equal(t, 2, premium.Metrics.Next(t).DataPointCount())
}
