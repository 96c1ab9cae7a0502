// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package match

import (
	"context"
	"errors"
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottldatapoint"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlmetric"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlresource"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlscope"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspanevent"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/xprofile/ottlprofile"

	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

// A view is OTTL's TransformContext for the element of one epoch. All terms of its level share it.
type view struct {
	epoch   uint64
	context closer
}

type closer interface{ Close() }

// schemaURL is an ottl.SchemaURLItem.
type schemaURL string

func (s *schemaURL) SchemaUrl() string       { return string(*s) }   //nolint:revive // OTTL's name
func (s *schemaURL) SetSchemaUrl(url string) { *s = schemaURL(url) } //nolint:revive // OTTL's name

// askOTTL answers the term with OTTL's own evaluator. A panic in OTTL becomes a failure of the term.
func (t *Term) askOTTL(c *Cursor) (answer Answer) {
	defer c.catch(&answer)
	parsed := t.parsed
	if parsed == nil {
		parsed, c.failure = t.parseLater()
		if c.failure != nil {
			return Failed
		}
	}
	v := &c.views[t.level]
	if v.epoch != c.epochs[t.level] {
		v.epoch = c.epochs[t.level]
		c.reopen(v, parsed)
	}
	// Items have cases of their own here and in reopen, which spare them indirect calls. Without
	// those, BenchmarkPeerFilterFallback takes a sixth longer than the filter processor does.
	var (
		ok  bool
		err error
	)
	switch condition := parsed.(type) {
	case *ottl.Condition[*ottldatapoint.TransformContext]:
		ok, err = condition.Eval(c.ctx, v.context.(*ottldatapoint.TransformContext))
	case *ottl.Condition[*ottllog.TransformContext]:
		ok, err = condition.Eval(c.ctx, v.context.(*ottllog.TransformContext))
	case *ottl.Condition[*ottlspan.TransformContext]:
		ok, err = condition.Eval(c.ctx, v.context.(*ottlspan.TransformContext))
	default:
		ok, err = evalOther(c.ctx, parsed, v.context)
	}
	if err != nil {
		c.failure = err
		return Failed
	}
	return answerOf(ok)
}

func evalOther(ctx context.Context, parsed parse.Parsed, data closer) (bool, error) {
	switch condition := parsed.(type) {
	case *ottl.Condition[*ottlresource.TransformContext]:
		return condition.Eval(ctx, data.(*ottlresource.TransformContext))
	case *ottl.Condition[*ottlscope.TransformContext]:
		return condition.Eval(ctx, data.(*ottlscope.TransformContext))
	case *ottl.Condition[*ottlmetric.TransformContext]:
		return condition.Eval(ctx, data.(*ottlmetric.TransformContext))
	case *ottl.Condition[*ottlspanevent.TransformContext]:
		return condition.Eval(ctx, data.(*ottlspanevent.TransformContext))
	case *ottl.Condition[*ottlprofile.TransformContext]:
		return condition.Eval(ctx, data.(*ottlprofile.TransformContext))
	}
	return false, fmt.Errorf("a %T cannot be evaluated", parsed)
}

// reopen points v at the cursor's element, in the context of parsed.
func (c *Cursor) reopen(v *view, parsed parse.Parsed) {
	switch old := v.context.(type) {
	case *ottldatapoint.TransformContext:
		old.Close()
		v.context = ottldatapoint.NewTransformContext(c.resourceMetrics, c.scopeMetrics, c.metric, c.point())
	case *ottllog.TransformContext:
		old.Close()
		v.context = ottllog.NewTransformContext(c.resourceLogs, c.scopeLogs, c.log)
	case *ottlspan.TransformContext:
		old.Close()
		v.context = ottlspan.NewTransformContext(c.resourceSpans, c.scopeSpans, c.span)
	default:
		if old != nil {
			old.Close()
		}
		v.context = c.open(parsed)
	}
}

func (c *Cursor) open(parsed parse.Parsed) closer {
	switch parsed.(type) {
	case *ottl.Condition[*ottlresource.TransformContext]:
		return ottlresource.NewTransformContext(c.resource, &c.resourceURL)
	case *ottl.Condition[*ottlscope.TransformContext]:
		return ottlscope.NewTransformContext(c.scope, c.resource, &c.scopeURL, &c.resourceURL)
	case *ottl.Condition[*ottlmetric.TransformContext]:
		return ottlmetric.NewTransformContext(c.resourceMetrics, c.scopeMetrics, c.metric)
	case *ottl.Condition[*ottldatapoint.TransformContext]:
		return ottldatapoint.NewTransformContext(c.resourceMetrics, c.scopeMetrics, c.metric, c.point())
	case *ottl.Condition[*ottllog.TransformContext]:
		return ottllog.NewTransformContext(c.resourceLogs, c.scopeLogs, c.log)
	case *ottl.Condition[*ottlspan.TransformContext]:
		return ottlspan.NewTransformContext(c.resourceSpans, c.scopeSpans, c.span)
	case *ottl.Condition[*ottlspanevent.TransformContext]:
		return ottlspanevent.NewTransformContext(c.resourceSpans, c.scopeSpans, c.span, c.event)
	case *ottl.Condition[*ottlprofile.TransformContext]:
		return ottlprofile.NewTransformContext(c.resourceProfiles, c.scopeProfiles, c.profile, c.dictionary)
	}
	return nil
}

// point returns the data point in the form that OTTL takes.
func (c *Cursor) point() any {
	switch c.pointType {
	case histogramPoint:
		return c.histogram
	case exponentialPoint:
		return c.exponential
	case summaryPoint:
		return c.summary
	}
	return c.number
}

// catch must be deferred.
func (c *Cursor) catch(answer *Answer) {
	r := recover()
	if r == nil {
		return
	}
	*answer = Failed
	c.failure = errors.New(errtext.PanicMessage("OTTL", r))
	if c.firstPanic == nil { // A stack is too slow to take for each item.
		c.firstPanic = errtext.NewPanic("OTTL", r)
	}
}
