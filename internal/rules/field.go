// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

// A field is a path that the fast path reads. Reading one never fails.
type field struct {
	name     string
	level    level
	text     bool // the value is always a string
	duration bool // the int stands for a time.Duration, and compares only with one
	source   source
	key      string              // of an attribute
	other    func(*cursor) value // for the sources that read has no case for
}

// A source is one of the commonest fields, which are read without an indirect call.
// From eight cases on, Go would make the switch an indirect jump.
type source uint8

const (
	fromOther source = iota
	fromAttribute
	fromMetricName
	fromSpanName
	fromSpanKind
	fromLogBody
	fromLogSeverity
)

func (f *field) read(c *cursor) value {
	switch f.source {
	case fromAttribute:
		return lookUp(c.attributes[f.level], f.key)
	case fromMetricName:
		return stringValue(c.metric.Name())
	case fromSpanName:
		return stringValue(c.span.Name())
	case fromSpanKind:
		return intValue(c.span.Kind())
	case fromLogBody:
		return valueOf(c.log.Body())
	case fromLogSeverity:
		return intValue(c.log.SeverityNumber())
	}
	return f.other(c)
}

// newField returns nil for a path that is left to OTTL. The path starts with its context.
func newField(p syntax.Path) *field {
	if !p.Keyed {
		f, ok := plainFields[p.Name]
		if !ok {
			return nil
		}
		f.name = p.Name
		return &f
	}
	name := p.Name + "[" + strconv.Quote(p.Key) + "]"
	if p.Name == "metric.metadata" {
		return &field{name: name, level: recordLevel, other: func(c *cursor) value { return lookUp(c.metric.Metadata(), p.Key) }}
	}
	if l, ok := attributeLevels[p.Name]; ok {
		return &field{name: name, level: l, source: fromAttribute, key: p.Key}
	}
	return nil
}

var attributeLevels = map[string]level{
	"resource.attributes":  resourceLevel,
	"scope.attributes":     scopeLevel,
	"log.attributes":       recordLevel,
	"span.attributes":      recordLevel,
	"datapoint.attributes": detailLevel,
	"spanevent.attributes": detailLevel,
}

func lookUp(m pcommon.Map, key string) value {
	if v, ok := m.Get(key); ok {
		return valueOf(v)
	}
	return value{}
}

func textField(l level, read func(*cursor) value) field {
	return field{level: l, text: true, other: read}
}

func otherField(l level, read func(*cursor) value) field { return field{level: l, other: read} }

var plainFields = map[string]field{
	"resource.schema_url": textField(resourceLevel, func(c *cursor) value { return stringValue(string(c.resourceURL)) }),

	"scope.name":       textField(scopeLevel, func(c *cursor) value { return stringValue(c.scope.Name()) }),
	"scope.version":    textField(scopeLevel, func(c *cursor) value { return stringValue(c.scope.Version()) }),
	"scope.schema_url": textField(scopeLevel, func(c *cursor) value { return stringValue(string(c.scopeURL)) }),

	"metric.name":                    {level: recordLevel, text: true, source: fromMetricName},
	"metric.description":             textField(recordLevel, func(c *cursor) value { return stringValue(c.metric.Description()) }),
	"metric.unit":                    textField(recordLevel, func(c *cursor) value { return stringValue(c.metric.Unit()) }),
	"metric.type":                    otherField(recordLevel, func(c *cursor) value { return intValue(c.metric.Type()) }),
	"metric.is_monotonic":            otherField(recordLevel, readMonotonic),
	"metric.aggregation_temporality": otherField(recordLevel, readTemporality),

	"datapoint.value_int":    otherField(detailLevel, readInt),
	"datapoint.value_double": otherField(detailLevel, readDouble),
	"datapoint.count":        otherField(detailLevel, readCount),
	"datapoint.sum":          otherField(detailLevel, readSum),
	"datapoint.flags":        otherField(detailLevel, readFlags),

	"log.body":            {level: recordLevel, source: fromLogBody},
	"log.body.string":     textField(recordLevel, func(c *cursor) value { return stringValue(c.log.Body().AsString()) }),
	"log.severity_number": {level: recordLevel, source: fromLogSeverity},
	"log.severity_text":   textField(recordLevel, func(c *cursor) value { return stringValue(c.log.SeverityText()) }),
	"log.event_name":      textField(recordLevel, func(c *cursor) value { return stringValue(c.log.EventName()) }),
	"log.flags":           otherField(recordLevel, func(c *cursor) value { return intValue(c.log.Flags()) }),

	"span.name":           {level: recordLevel, text: true, source: fromSpanName},
	"span.kind":           {level: recordLevel, source: fromSpanKind},
	"span.kind.string":    textField(recordLevel, func(c *cursor) value { return stringValue(c.span.Kind().String()) }),
	"span.status.code":    otherField(recordLevel, func(c *cursor) value { return intValue(c.span.Status().Code()) }),
	"span.status.message": textField(recordLevel, func(c *cursor) value { return stringValue(c.span.Status().Message()) }),
	"span.trace_state":    textField(recordLevel, func(c *cursor) value { return stringValue(c.span.TraceState().AsRaw()) }),
	"span.flags":          otherField(recordLevel, func(c *cursor) value { return intValue(c.span.Flags()) }),

	"span.end_time_unix_nano - span.start_time_unix_nano": otherField(recordLevel, func(c *cursor) value {
		return intValue(c.span.EndTimestamp() - c.span.StartTimestamp())
	}),
	"span.end_time - span.start_time": {level: recordLevel, duration: true, other: func(c *cursor) value {
		start, end := c.span.StartTimestamp(), c.span.EndTimestamp()
		if int64(start|end) >= 0 { // else the difference may overflow, and Sub saturates
			return intValue(end - start)
		}
		return intValue(end.AsTime().Sub(start.AsTime()))
	}},

	"spanevent.name": textField(detailLevel, func(c *cursor) value { return stringValue(c.event.Name()) }),

	"profile.period":                  otherField(recordLevel, func(c *cursor) value { return intValue(c.profile.Period()) }),
	"profile.duration_unix_nano":      otherField(recordLevel, func(c *cursor) value { return intValue(c.profile.DurationNano()) }),
	"profile.original_payload_format": textField(recordLevel, func(c *cursor) value { return stringValue(c.profile.OriginalPayloadFormat()) }),
}

func readMonotonic(c *cursor) value {
	if c.metric.Type() != pmetric.MetricTypeSum {
		return value{}
	}
	return boolValue(c.metric.Sum().IsMonotonic())
}

func readTemporality(c *cursor) value {
	switch m := c.metric; m.Type() {
	case pmetric.MetricTypeSum:
		return intValue(m.Sum().AggregationTemporality())
	case pmetric.MetricTypeHistogram:
		return intValue(m.Histogram().AggregationTemporality())
	case pmetric.MetricTypeExponentialHistogram:
		return intValue(m.ExponentialHistogram().AggregationTemporality())
	}
	return value{}
}

func readInt(c *cursor) value {
	if c.shape != numberPoint {
		return value{}
	}
	return intValue(c.number.IntValue())
}

func readDouble(c *cursor) value {
	if c.shape != numberPoint {
		return value{}
	}
	return doubleValue(c.number.DoubleValue())
}

func readCount(c *cursor) value {
	switch c.shape {
	case histogramPoint:
		return intValue(c.histogram.Count())
	case exponentialPoint:
		return intValue(c.exponential.Count())
	case summaryPoint:
		return intValue(c.summary.Count())
	}
	return value{}
}

func readSum(c *cursor) value {
	switch c.shape {
	case histogramPoint:
		return doubleValue(c.histogram.Sum())
	case exponentialPoint:
		return doubleValue(c.exponential.Sum())
	case summaryPoint:
		return doubleValue(c.summary.Sum())
	}
	return value{}
}

func readFlags(c *cursor) value {
	switch c.shape {
	case histogramPoint:
		return intValue(c.histogram.Flags())
	case exponentialPoint:
		return intValue(c.exponential.Flags())
	case summaryPoint:
		return intValue(c.summary.Flags())
	}
	return intValue(c.number.Flags())
}
