// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rulestest

import (
	"fmt"
	"strings"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottldatapoint"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlmetric"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlresource"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlscope"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspanevent"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/xprofile/ottlprofile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// Batch returns a new batch with missing and duplicate keys, mixed types, NaN, newlines,
// invalid UTF-8, empty containers and every type of metric.
func Batch[B rules.Batch](g *Generator) B {
	var batch any
	switch rules.SignalOf[B]() {
	case rules.Metrics:
		batch = g.metrics()
	case rules.Logs:
		batch = g.logs()
	case rules.Traces:
		batch = g.traces()
	case rules.Profiles:
		batch = g.profiles()
	}
	return batch.(B)
}

// Clone returns a deep copy.
func Clone[B rules.Batch](batch B) B {
	clone := map[rules.Signal]any{
		rules.Metrics: pmetric.NewMetrics(), rules.Logs: plog.NewLogs(), rules.Traces: ptrace.NewTraces(), rules.Profiles: pprofile.NewProfiles(),
	}[rules.SignalOf[B]()].(B)
	any(batch).(interface{ CopyTo(B) }).CopyTo(clone)
	return clone
}

// Text is the same for two batches exactly when every field is. It is "nothing" for nil.
func Text[B rules.Batch](batch *B) string {
	if batch == nil {
		return "nothing"
	}
	var wire []byte
	switch b := any(*batch).(type) {
	case pmetric.Metrics:
		wire = must(new(pmetric.ProtoMarshaler).MarshalMetrics(b))
	case plog.Logs:
		wire = must(new(plog.ProtoMarshaler).MarshalLogs(b))
	case ptrace.Traces:
		wire = must(new(ptrace.ProtoMarshaler).MarshalTraces(b))
	case pprofile.Profiles:
		return resolve(b).out.String()
	}
	return strings.ReplaceAll(fmt.Sprintf("%q", wire), `\n`, "\n")
}

type slice[E any] interface {
	Len() int
	At(int) E
	RemoveIf(func(E) bool)
}

// retain removes from the copy what keep refuses, and reports whether anything is left.
// Conditions read the original, which never changes.
func retain[E any, S slice[E]](original, copied S, keep func(original, copied E) bool) bool {
	i := -1
	copied.RemoveIf(func(e E) bool {
		i++
		return !keep(original.At(i), e)
	})
	return copied.Len() > 0
}

func points[E any, S slice[E]](original, copied S, keep func(point any) bool) bool {
	return retain(original, copied, func(p, _ E) bool { return keep(p) })
}

func outerViews(r pcommon.Resource, s pcommon.InstrumentationScope, rURL, sURL ottl.SchemaURLItem, inner ...any) views {
	return append(views{ottlresource.NewTransformContext(r, rURL), ottlscope.NewTransformContext(s, r, sURL, rURL)}, inner...)
}

// filterCopy asks about each item of the original and then about each of its events, and removes from the copy those that are refused.
func filterCopy[B rules.Batch](original, copied B, item, event func(views) bool) {
	switch in := any(original).(type) {
	case pmetric.Metrics:
		filterMetricsCopy(in, any(copied).(pmetric.Metrics), item)
	case plog.Logs:
		retain(in.ResourceLogs(), any(copied).(plog.Logs).ResourceLogs(), func(r, r2 plog.ResourceLogs) bool {
			return retain(r.ScopeLogs(), r2.ScopeLogs(), func(s, s2 plog.ScopeLogs) bool {
				return retain(s.LogRecords(), s2.LogRecords(), func(l, _ plog.LogRecord) bool {
					return item(outerViews(r.Resource(), s.Scope(), r, s, ottllog.NewTransformContext(r, s, l)))
				})
			})
		})
	case ptrace.Traces:
		retain(in.ResourceSpans(), any(copied).(ptrace.Traces).ResourceSpans(), func(r, r2 ptrace.ResourceSpans) bool {
			return retain(r.ScopeSpans(), r2.ScopeSpans(), func(s, s2 ptrace.ScopeSpans) bool {
				return retain(s.Spans(), s2.Spans(), func(span, span2 ptrace.Span) bool {
					v := outerViews(r.Resource(), s.Scope(), r, s, ottlspan.NewTransformContext(r, s, span))
					keep := item(v)
					retain(span.Events(), span2.Events(), func(e, _ ptrace.SpanEvent) bool {
						return event(append(v, ottlspanevent.NewTransformContext(r, s, span, e)))
					})
					return keep
				})
			})
		})
	case pprofile.Profiles:
		retain(in.ResourceProfiles(), any(copied).(pprofile.Profiles).ResourceProfiles(), func(r, r2 pprofile.ResourceProfiles) bool {
			return retain(r.ScopeProfiles(), r2.ScopeProfiles(), func(s, s2 pprofile.ScopeProfiles) bool {
				return retain(s.Profiles(), s2.Profiles(), func(p, _ pprofile.Profile) bool {
					return item(outerViews(r.Resource(), s.Scope(), r, s, ottlprofile.NewTransformContext(r, s, p, in.Dictionary())))
				})
			})
		})
	}
}

func filterMetricsCopy(original, copied pmetric.Metrics, item func(views) bool) {
	retain(original.ResourceMetrics(), copied.ResourceMetrics(), func(r, r2 pmetric.ResourceMetrics) bool {
		return retain(r.ScopeMetrics(), r2.ScopeMetrics(), func(s, s2 pmetric.ScopeMetrics) bool {
			return retain(s.Metrics(), s2.Metrics(), func(m, m2 pmetric.Metric) bool {
				keep := func(p any) bool {
					return item(outerViews(r.Resource(), s.Scope(), r, s, ottlmetric.NewTransformContext(r, s, m), ottldatapoint.NewTransformContext(r, s, m, p)))
				}
				switch m.Type() {
				case pmetric.MetricTypeGauge:
					return points(m.Gauge().DataPoints(), m2.Gauge().DataPoints(), keep)
				case pmetric.MetricTypeSum:
					return points(m.Sum().DataPoints(), m2.Sum().DataPoints(), keep)
				case pmetric.MetricTypeHistogram:
					return points(m.Histogram().DataPoints(), m2.Histogram().DataPoints(), keep)
				case pmetric.MetricTypeExponentialHistogram:
					return points(m.ExponentialHistogram().DataPoints(), m2.ExponentialHistogram().DataPoints(), keep)
				case pmetric.MetricTypeSummary:
					return points(m.Summary().DataPoints(), m2.Summary().DataPoints(), keep)
				}
				return false
			})
		})
	})
}
