// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// A level is a depth in a batch.
type level uint8

const (
	resourceLevel level = iota
	scopeLevel
	recordLevel // a metric, a log record, a span or a profile
	detailLevel // a data point or a span event
	levels
)

// A cursor is a place in a batch: an element at each level, down to the one last entered.
type cursor struct {
	ctx context.Context

	// A level's epoch changes with its element, which ends all that was remembered about it.
	epochs [levels]uint64
	memos  []memo
	opened [levels]openContext

	failure    error       // why the last term failed
	firstPanic *panicError // of OTTL, in this batch

	place
}

// place is the part of a cursor that points into a batch.
type place struct {
	attributes  [levels]pcommon.Map
	resource    pcommon.Resource
	scope       pcommon.InstrumentationScope
	resourceURL schemaURL
	scopeURL    schemaURL

	resourceMetrics pmetric.ResourceMetrics
	scopeMetrics    pmetric.ScopeMetrics
	metric          pmetric.Metric
	shape           pointShape // which of the next four is the point
	number          pmetric.NumberDataPoint
	histogram       pmetric.HistogramDataPoint
	exponential     pmetric.ExponentialHistogramDataPoint
	summary         pmetric.SummaryDataPoint

	resourceLogs plog.ResourceLogs
	scopeLogs    plog.ScopeLogs
	log          plog.LogRecord

	resourceSpans ptrace.ResourceSpans
	scopeSpans    ptrace.ScopeSpans
	span          ptrace.Span
	event         ptrace.SpanEvent

	resourceProfiles pprofile.ResourceProfiles
	scopeProfiles    pprofile.ScopeProfiles
	profile          pprofile.Profile
	dictionary       pprofile.ProfilesDictionary
}

type pointShape uint8

const (
	numberPoint pointShape = iota
	histogramPoint
	exponentialPoint
	summaryPoint
)

// A memo is the answer of a term for the element of some epoch.
type memo struct {
	epoch   uint64
	truth   truth
	failure error
}

// An openContext is OTTL's view of the element of some epoch, which all terms of its level share.
type openContext struct {
	epoch   uint64
	context closer
}

type closer interface{ Close() }

// schemaURL is an ottl.SchemaURLItem.
type schemaURL string

func (s *schemaURL) SchemaUrl() string       { return string(*s) }   //nolint:revive // OTTL's name
func (s *schemaURL) SetSchemaUrl(url string) { *s = schemaURL(url) } //nolint:revive // OTTL's name

// leave lets go of the batch, so that a pooled cursor does not keep it alive.
func (c *cursor) leave() {
	for l, o := range c.opened {
		if o.context != nil {
			o.context.Close()
			c.opened[l] = openContext{}
		}
	}
	c.ctx, c.failure, c.firstPanic, c.place = nil, nil, nil, place{}
}
