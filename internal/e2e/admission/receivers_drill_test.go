// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package admission

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func spansOf(td ptrace.Traces) ptrace.SpanSlice {
	return td.ResourceSpans().At(0).ScopeSpans().At(0).Spans()
}

func zipkinRequest(t *testing.T, td ptrace.Traces) request {
	type span struct {
		TraceID  string            `json:"traceId"`
		ID       string            `json:"id"`
		Name     string            `json:"name"`
		Endpoint map[string]string `json:"localEndpoint"`
		Tags     map[string]string `json:"tags"`
	}
	var spans []span
	for _, s := range spansOf(td).All() {
		tags := map[string]string{}
		for key, value := range s.Attributes().All() {
			tags[key] = value.Str()
		}
		spans = append(spans, span{s.TraceID().String(), s.SpanID().String(), s.Name(), map[string]string{"serviceName": "checkout"}, tags})
	}
	body, err := json.Marshal(spans)
	require.NoError(t, err)
	return httpGzip.request(t, "/api/v2/spans", "application/json", body)
}

// jaegerRequest writes the fields of a PostSpansRequest by number, which saves a dependency on Jaeger.
func jaegerRequest(t *testing.T, td ptrace.Traces) request {
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	var spans []byte
	for _, s := range spansOf(td).All() {
		var tags []byte
		for key, value := range s.Attributes().All() {
			tags = append(tags, field(8, field(1, []byte(key)), field(3, []byte(value.Str())))...)
		}
		traceID := s.TraceID()
		spanID := s.SpanID()
		spans = append(spans, field(1, field(1, traceID[:]), field(2, spanID[:]), field(3, []byte(s.Name())), tags)...)
	}
	process := field(2, field(1, []byte("checkout")))
	return grpcGzip.request(t, "/jaeger.api_v2.CollectorService/PostSpans", "application/grpc", field(1, spans, process))
}

func TestDrillAdmissionSeveralReceivers(t *testing.T) {
	const senders = 150
	td := ordinarySpans(largeBatch)
	requests := map[string]request{
		"otlp":        newRequest(t, grpcGzip, td),
		"otlp/second": newRequest(t, httpGzip, td),
		"jaeger":      jaegerRequest(t, td),
		"zipkin":      zipkinRequest(t, td),
	}
	table := rig.NewTable(t, fmt.Sprintf("Receivers that share one budget, with %d clients each", senders))
	for _, names := range [][]string{{"jaeger"}, {"zipkin"}, {"otlp", "otlp/second", "jaeger", "zipkin"}} {
		endpoints := map[string]string{"otlp/second": rig.Endpoint(t), "jaeger": rig.Endpoint(t), "zipkin": rig.Endpoint(t)}
		with := withAdmission
		with.binary = "otelcol-receivers"
		g := startGateway(t, with, fmt.Sprintf(`
receivers:
  otlp/second: {protocols: {http: {endpoint: %q, middlewares: [{id: admission}]}}}
  jaeger: {protocols: {grpc: {endpoint: %q, middlewares: [{id: admission}]}}}
  zipkin: {endpoint: %q, middlewares: [{id: admission}]}
service: {pipelines: {traces: {receivers: [otlp, otlp/second, jaeger, zipkin]}}}
`, endpoints["otlp/second"], endpoints["jaeger"], endpoints["zipkin"]))

		delivered := make([]int, len(names))
		var storms sync.WaitGroup
		for i, name := range names {
			r := requests[name]
			r.endpoint = endpoints[name]
			storms.Go(func() { delivered[i] = g.storm(senders, r, 4*time.Minute) })
		}
		storms.Wait()
		if !g.Running() {
			table.Check(fmt.Sprint(names), "killed", "all delivered", false)
			continue
		}
		whole := slices.Min(delivered) == senders
		for _, name := range names {
			whole = whole && g.metric("receiver_accepted_spans", "receiver", name) >= senders*largeBatch
		}
		table.Check(fmt.Sprint(names), fmt.Sprintf("%v delivered, peak %d MiB", delivered, g.PeakMiB()), "all delivered", whole)
		g.Kill()
	}
}
