// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"errors"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottldatapoint"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottllog"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlspan"
)

// An evaluator asks OTTL about the element under the cursor.
//
// It calls directly into the contexts of points, log records and spans. Without that, rules
// that are all left to OTTL take a sixth longer than in the filter processor.
type evaluator struct {
	context   *ottlContext
	condition any // an *ottl.Condition of the context
	call      func(context.Context, closer) (bool, error)
}

// eval may panic; see [cursor.catch].
func (e *evaluator) eval(c *cursor) truth {
	o := &c.opened[e.context.level]
	if o.epoch != c.epochs[e.context.level] {
		c.reopen(o, e.context)
	}
	var (
		ok  bool
		err error
	)
	switch condition := e.condition.(type) {
	case *ottl.Condition[*ottldatapoint.TransformContext]:
		ok, err = condition.Eval(c.ctx, o.context.(*ottldatapoint.TransformContext))
	case *ottl.Condition[*ottllog.TransformContext]:
		ok, err = condition.Eval(c.ctx, o.context.(*ottllog.TransformContext))
	case *ottl.Condition[*ottlspan.TransformContext]:
		ok, err = condition.Eval(c.ctx, o.context.(*ottlspan.TransformContext))
	default:
		ok, err = e.call(c.ctx, o.context)
	}
	if err != nil {
		c.failure = err
		return failed
	}
	return truthOf(ok)
}

// reopen gives o the cursor's element.
func (c *cursor) reopen(o *openContext, context *ottlContext) {
	o.epoch = c.epochs[context.level]
	switch old := o.context.(type) {
	case *ottldatapoint.TransformContext:
		old.Close()
		o.context = openPoint(c)
	case *ottllog.TransformContext:
		old.Close()
		o.context = openLog(c)
	case *ottlspan.TransformContext:
		old.Close()
		o.context = openSpan(c)
	default:
		if old != nil {
			old.Close()
		}
		o.context = context.open(c)
	}
}

// catch, when it is deferred, makes a panic in OTTL a failure of the condition.
func (c *cursor) catch(answer *truth) {
	r := recover()
	if r == nil {
		return
	}
	*answer, c.failure = failed, errors.New(panicMessage("OTTL", r))
	if c.firstPanic == nil { // A stack is too slow to take for each item.
		c.firstPanic = newPanicError("OTTL", r)
	}
}
