// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"sync"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottldatapoint"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlmetric"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlresource"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlscope"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspanevent"
	profilefuncs "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/xprofile/ottlfuncs"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/xprofile/ottlprofile"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	experimentalfuncs "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/xottl/ottlfuncs"
	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"
)

// An ottlContext is one of OTTL's contexts, without its type parameter.
type ottlContext struct {
	name  string
	level level
	// parse reads a condition. With bare, a path may leave out this context's name.
	parse func(text string, bare bool) (*evaluator, error)
	open  func(*cursor) closer
	enum  func(symbol string) (int64, bool)
}

// A ladder holds the contexts of a signal, by level.
type ladder []*ottlContext

var ladders = map[Signal]ladder{
	Metrics:  {resourceContext, scopeContext, metricContext, pointContext},
	Logs:     {resourceContext, scopeContext, logContext},
	Traces:   {resourceContext, scopeContext, spanContext, eventContext},
	Profiles: {resourceContext, scopeContext, profileContext},
}

// legacyScope is what the contexts below scope also call it.
const legacyScope = "instrumentation_scope"

// find returns the context that a path or a rule names, or nil.
func (l ladder) find(name string) *ottlContext {
	if name == legacyScope {
		name = scopeContext.name
	}
	for _, c := range l {
		if c.name == name {
			return c
		}
	}
	return nil
}

// item is the context of the things that are counted: a span, not its events.
func (l ladder) item() *ottlContext {
	if l[len(l)-1] == eventContext {
		return spanContext
	}
	return l[len(l)-1]
}

var (
	resourceContext = newContext(ottlresource.ContextName, resourceLevel, ottlresource.NewParser, ottlresource.EnablePathContextNames,
		func(c *cursor) *ottlresource.TransformContext {
			return ottlresource.NewTransformContext(c.resource, &c.resourceURL)
		})
	scopeContext = newContext(ottlscope.ContextName, scopeLevel, ottlscope.NewParser, ottlscope.EnablePathContextNames,
		func(c *cursor) *ottlscope.TransformContext {
			return ottlscope.NewTransformContext(c.scope, c.resource, &c.scopeURL, &c.resourceURL)
		})
	metricContext = newContext(ottlmetric.ContextName, recordLevel, ottlmetric.NewParser, ottlmetric.EnablePathContextNames,
		func(c *cursor) *ottlmetric.TransformContext {
			return ottlmetric.NewTransformContext(c.resourceMetrics, c.scopeMetrics, c.metric)
		}, hasAttrOnDatapoint, hasAttrKeyOnDatapoint)
	pointContext = newContext(ottldatapoint.ContextName, detailLevel, ottldatapoint.NewParser, ottldatapoint.EnablePathContextNames, openPoint)
	logContext   = newContext(ottllog.ContextName, recordLevel, ottllog.NewParser, ottllog.EnablePathContextNames, openLog)
	spanContext  = newContext(ottlspan.ContextName, recordLevel, ottlspan.NewParser, ottlspan.EnablePathContextNames, openSpan, ottlfuncs.NewIsRootSpanFactory())
	eventContext = newContext(ottlspanevent.ContextName, detailLevel, ottlspanevent.NewParser, ottlspanevent.EnablePathContextNames,
		func(c *cursor) *ottlspanevent.TransformContext {
			return ottlspanevent.NewTransformContext(c.resourceSpans, c.scopeSpans, c.span, c.event)
		})
	profileContext = newContext(ottlprofile.ContextName, recordLevel, ottlprofile.NewParser, ottlprofile.EnablePathContextNames,
		func(c *cursor) *ottlprofile.TransformContext {
			return ottlprofile.NewTransformContext(c.resourceProfiles, c.scopeProfiles, c.profile, c.dictionary)
		})
)

func openLog(c *cursor) *ottllog.TransformContext {
	return ottllog.NewTransformContext(c.resourceLogs, c.scopeLogs, c.log)
}

func openSpan(c *cursor) *ottlspan.TransformContext {
	return ottlspan.NewTransformContext(c.resourceSpans, c.scopeSpans, c.span)
}

func openPoint(c *cursor) *ottldatapoint.TransformContext {
	var point any
	switch c.shape {
	case numberPoint:
		point = c.number
	case histogramPoint:
		point = c.histogram
	case exponentialPoint:
		point = c.exponential
	case summaryPoint:
		point = c.summary
	}
	return ottldatapoint.NewTransformContext(c.resourceMetrics, c.scopeMetrics, c.metric, point)
}

func newContext[K closer](
	name string,
	l level,
	newParser func(map[string]ottl.Factory[K], component.TelemetrySettings, ...ottl.Option[K]) (ottl.Parser[K], error),
	requirePrefixes func() ottl.Option[K],
	open func(*cursor) K,
	extra ...ottl.Factory[K],
) *ottlContext {
	self := &ottlContext{name: name, level: l, open: func(c *cursor) closer { return open(c) }}
	lazyParser := func(options ...ottl.Option[K]) func() (ottl.Parser[K], error) {
		return sync.OnceValues(func() (ottl.Parser[K], error) {
			functions := experimentalfuncs.WithExperimentalConverters(profilefuncs.WithProfileConverters(ottlfuncs.StandardConverters[K]()))
			for _, f := range extra {
				functions[f.Name()] = f
			}
			return newParser(functions, component.TelemetrySettings{Logger: zap.NewNop()}, options...)
		})
	}
	parsers := map[bool]func() (ottl.Parser[K], error){true: lazyParser(), false: lazyParser(requirePrefixes())}

	self.parse = func(text string, bare bool) (_ *evaluator, err error) {
		defer func() {
			if r := recover(); r != nil {
				err = newPanicError("OTTL", r)
			}
		}()
		parser, err := parsers[bare]()
		if err != nil {
			return nil, err
		}
		condition, err := parser.ParseCondition(text)
		if err != nil {
			return nil, err
		}
		call := func(ctx context.Context, view closer) (bool, error) { return condition.Eval(ctx, view.(K)) }
		return &evaluator{context: self, condition: condition, call: call}, nil
	}
	self.enum = func(symbol string) (int64, bool) {
		parser, err := parsers[true]()
		if err != nil {
			return 0, false
		}
		expression, err := parser.ParseValueExpression(symbol)
		if err != nil {
			return 0, false
		}
		var unread K
		v, err := expression.Eval(context.Background(), unread)
		n, ok := v.(int64)
		return n, ok && err == nil
	}
	return self
}
