// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package postmortem tests the report, the CLI and the forwarding of profiles on
// real collectors. The demo shares its leak.
package postmortem

import (
	"fmt"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// OutOfMemoryLog is the part of a log record in which a collector says that its last run ran out of memory.
const OutOfMemoryLog = `"outcome": "likely_oom"`

// SpanMetricsConfig is a collector whose span_metrics has no limit, and which
// takes traces over HTTP at endpoint.
func SpanMetricsConfig(dir, endpoint string, limitMiB int64) string {
	return fmt.Sprintf(`
extensions:
  selfprofiler: {directory: %q, memory: {assumed_limit_mib: %d}}
receivers:
  otlp: {protocols: {http: {endpoint: %q}}}
connectors:
  span_metrics:
exporters:
  nop:
service:
  extensions: [selfprofiler]
  pipelines:
    traces: {receivers: [otlp], exporters: [span_metrics]}
    metrics: {receivers: [span_metrics], exporters: [nop]}
`, dir, limitMiB, endpoint)
}

// UniqueSpans is the nth batch of a service that puts an order's number in the name of each span.
func UniqueSpans(n int) ptrace.Traces {
	const size = 500
	traces := ptrace.NewTraces()
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "checkout")
	spans := resource.ScopeSpans().AppendEmpty().Spans()
	for i := range size {
		spans.AppendEmpty().SetName(fmt.Sprintf("GET /orders/%d", n*size+i))
	}
	return traces
}

// FeedUntilKilled calls send, with a pause between calls, until the collector
// has reached limitMiB and is killed for it.
func FeedUntilKilled(tb rig.TB, c *rig.Collector, limitMiB int64, pause time.Duration, send func(n int) error) {
	tb.Helper()
	c.KillAtRSS(limitMiB << 20)
	deadline := time.Now().Add(rig.Patience)
	var err error
	for n := 0; c.Running(); n++ {
		if time.Now().After(deadline) {
			tb.Errorf("the collector stayed at %d of %d MiB; the last send gave: %v", c.RSS()>>20, limitMiB, err)
			tb.FailNow()
		}
		err = send(n) // The last ones fail.
		time.Sleep(pause)
	}
}
