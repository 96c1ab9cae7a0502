// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cost

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/mem"
	"pgregory.net/rapid"
)

func inPieces(body []byte, size int) mem.BufferSlice {
	var pieces mem.BufferSlice
	for piece := range slices.Chunk(body, size) {
		pieces = append(pieces, mem.SliceBuffer(piece))
	}
	return pieces
}

func putAttributes(m pcommon.Map, n int) {
	for i := range n {
		m.PutStr(fmt.Sprint("http.detail.", i), "some-value")
	}
}

func spans(n int, fill func(i int, span ptrace.Span)) ptrace.Traces {
	td := ptrace.NewTraces()
	list := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for i := range n {
		fill(i, list.AppendEmpty())
	}
	return td
}

func ordinarySpan(i int, span ptrace.Span) {
	span.SetTraceID(pcommon.TraceID{byte(i), byte(i >> 8), 1})
	span.SetSpanID(pcommon.SpanID{byte(i), 1})
	span.SetName("GET /cart")
	span.SetStartTimestamp(1e18)
	putAttributes(span.Attributes(), 10)
}

func logs(n, bodyBytes int) plog.Logs {
	ld := plog.NewLogs()
	list := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for range n {
		list.AppendEmpty().Body().SetStr(strings.Repeat("x", bodyBytes))
	}
	return ld
}

func metrics(resources, metricsEach, pointsEach, attributes int) pmetric.Metrics {
	md := pmetric.NewMetrics()
	for range resources {
		rm := md.ResourceMetrics().AppendEmpty()
		putAttributes(rm.Resource().Attributes(), 8)
		list := rm.ScopeMetrics().AppendEmpty().Metrics()
		for range metricsEach {
			m := list.AppendEmpty()
			m.SetName("process.cpu.time")
			points := m.SetEmptySum().DataPoints()
			for range pointsEach {
				p := points.AppendEmpty()
				p.SetIntValue(1)
				putAttributes(p.Attributes(), attributes)
			}
		}
	}
	return md
}

// bucketCounts are mostly small, as they are in a histogram with many buckets.
func bucketCounts(point, buckets int) []uint64 {
	counts := make([]uint64, buckets)
	for i := range counts {
		counts[i] = uint64((point + i*i) % 23)
	}
	return counts
}

func exponentialHistograms(n int) pmetric.Metrics {
	md := metrics(1, 1, 0, 0)
	points := md.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).SetEmptyExponentialHistogram().DataPoints()
	for i := range n {
		p := points.AppendEmpty()
		putAttributes(p.Attributes(), 2)
		p.Positive().BucketCounts().FromRaw(bucketCounts(i, 160))
	}
	return md
}

func explicitHistograms(n int) pmetric.Metrics {
	md := metrics(1, 1, 0, 0)
	points := md.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().At(0).SetEmptyHistogram().DataPoints()
	for i := range n {
		p := points.AppendEmpty()
		putAttributes(p.Attributes(), 2)
		p.BucketCounts().FromRaw(bucketCounts(i, 16))
		p.ExplicitBounds().FromRaw([]float64{0, 5, 10, 25, 50, 75, 100, 250, 500, 750, 1000, 2500, 5000, 7500, 10000})
	}
	return md
}

// follows compares the estimate with what the decoded data and two copies of the body really hold.
func follows[T any](name string, data T, encode func(T) ([]byte, error), decode func([]byte) (T, error)) (string, func(*testing.T)) {
	liveHeap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	return name, func(t *testing.T) {
		body, err := encode(data)
		require.NoError(t, err)
		before := liveHeap()
		decoded, err := decode(body)
		require.NoError(t, err)
		measured := liveHeap() - before + 2*int64(len(body))
		runtime.KeepAlive(decoded)
		runtime.KeepAlive(data)

		ratio := float64(Estimate(inPieces(body, 16<<10))) / float64(measured)
		t.Logf("%d KiB take %d KiB, and the estimate is %.2f times that", len(body)>>10, measured>>10, ratio)
		assert.Greater(t, ratio, 0.75)
		assert.Less(t, ratio, 2.5)
	}
}

func TestEstimateFollowsPdata(t *testing.T) {
	for name, td := range map[string]ptrace.Traces{
		"ordinary spans":   spans(4000, ordinarySpan),
		"near-empty spans": spans(50_000, func(_ int, span ptrace.Span) { span.SetName("s") }),
		"spans with only ids": spans(50_000, func(i int, span ptrace.Span) {
			span.SetTraceID(pcommon.TraceID{byte(i), 1})
			span.SetSpanID(pcommon.SpanID{byte(i), byte(i >> 8), 1})
		}),
		"empty events after ordinary spans": spans(1000, func(i int, span ptrace.Span) {
			ordinarySpan(i, span)
			for range i / 500 * 200 {
				span.Events().AppendEmpty()
			}
		}),
	} {
		t.Run(follows(name, td, new(ptrace.ProtoMarshaler).MarshalTraces, new(ptrace.ProtoUnmarshaler).UnmarshalTraces))
		t.Run(follows(name+" in JSON", td, new(ptrace.JSONMarshaler).MarshalTraces, new(ptrace.JSONUnmarshaler).UnmarshalTraces))
	}
	for name, ld := range map[string]plog.Logs{"short logs": logs(50_000, 3), "long logs": logs(100, 30_000)} {
		t.Run(follows(name, ld, new(plog.ProtoMarshaler).MarshalLogs, new(plog.ProtoUnmarshaler).UnmarshalLogs))
	}
	for name, md := range map[string]pmetric.Metrics{
		"process metrics":        metrics(2000, 7, 2, 1),
		"wide metrics":           metrics(1, 10, 1000, 6),
		"bare points":            metrics(1, 1, 50_000, 0),
		"exponential histograms": exponentialHistograms(2000),
		"explicit histograms":    explicitHistograms(2000),
	} {
		t.Run(follows(name, md, new(pmetric.ProtoMarshaler).MarshalMetrics, new(pmetric.ProtoUnmarshaler).UnmarshalMetrics))
	}
}

func TestLinesOfTextCountAsObjects(t *testing.T) {
	body := []byte(strings.Repeat("cpu v=1\n", 1000))
	assert.Equal(t, int64(copies*len(body)+1000*textObject), Estimate(inPieces(body, 100)))
}

func TestAnyDamagedBodyHasOneEstimateHoweverItIsCut(t *testing.T) {
	whole, err := new(ptrace.ProtoMarshaler).MarshalTraces(spans(20, ordinarySpan))
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		body := slices.Clone(whole)
		for range rapid.IntRange(0, 8).Draw(t, "changes") {
			body[rapid.IntRange(0, len(body)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		body = body[:len(body)-rapid.IntRange(0, len(body)).Draw(t, "cut off")]
		want := Estimate(mem.BufferSlice{mem.SliceBuffer(body)})
		assert.Equal(t, want, Estimate(inPieces(body, rapid.IntRange(1, 100).Draw(t, "piece"))))
		assert.GreaterOrEqual(t, want, int64(copies*len(body)))
	})
}

func BenchmarkEstimate(b *testing.B) {
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(spans(512, ordinarySpan))
	require.NoError(b, err)
	b.Run("estimate", func(b *testing.B) {
		pieces := inPieces(body, 16<<10)
		for b.Loop() {
			Estimate(pieces)
		}
	})
	b.Run("decode", func(b *testing.B) {
		for b.Loop() {
			_, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
			require.NoError(b, err)
		}
	})
}
