// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"
)

var tracesShape = shape[ptrace.Traces]{signal: Traces, newBatch: ptrace.NewTraces, stack: stackTraces}

func stackTraces(w *walk, output func(int) ptrace.Traces) func(ptrace.Traces) {
	spans := newTier[ptrace.Span, ptrace.SpanSlice](w)
	scopes := containerOf[ptrace.ScopeSpansSlice](spans, ptrace.ScopeSpans.Spans, copyScope)
	resources := containerOf[ptrace.ResourceSpansSlice](scopes, ptrace.ResourceSpans.ScopeSpans, copyResource)
	events := newEventFilter(w)
	return batchOf(resources, ptrace.Traces.ResourceSpans, output, func(r ptrace.ResourceSpans) {
		w.resourceSpans = r
		above, at := w.openResource(r.Resource(), r.SchemaUrl())
		for _, s := range r.ScopeSpans().All() {
			w.scopeSpans = s
			f, at := w.openScope(s.Scope(), s.SchemaUrl(), above)
			if !w.takeAll(f, s.Spans().Len()) {
				for _, w.span = range s.Spans().All() {
					if taken := w.takeOne(recordLevel, w.span.Attributes(), f); w.table.events != nil {
						events.filter(taken)
					}
				}
			}
			spans.conclude(at, s.Spans())
		}
		scopes.conclude(at, r.ScopeSpans())
	})
}

// An eventFilter applies the spanevent conditions to the spans that are not dropped.
type eventFilter struct {
	walk *walk
	// The frames above the events are narrowed only when a span has some.
	frames [detailLevel]*frame
	epochs [detailLevel]uint64

	drops    []bool
	read     int
	dropNext func(ptrace.SpanEvent) bool
}

func newEventFilter(w *walk) *eventFilter {
	e := &eventFilter{walk: w}
	e.dropNext = func(ptrace.SpanEvent) bool {
		e.read++
		return e.drops[e.read-1]
	}
	return e
}

// filter gives each event to the first rule that matches it, among those before the one that took the span.
func (e *eventFilter) filter(taken *frame) {
	w, events := e.walk, e.walk.span.Events()
	if events.Len() == 0 || w.refusal != nil || w.table.rules[taken.rule].fate == dropped {
		return
	}
	above := &w.events.root
	for l := range detailLevel {
		if e.epochs[l] != w.epochs[l] {
			e.epochs[l], e.frames[l] = w.epochs[l], w.events.step(l, above)
		}
		above = e.frames[l]
	}
	e.drops, e.read = e.drops[:0], 0
	for _, event := range events.All() {
		w.event, w.attributes[detailLevel] = event, event.Attributes()
		w.epochs[detailLevel]++
		f := w.events.step(detailLevel, above)
		if f.noted {
			w.note(&w.events, f, 1, taken.rule)
		}
		if w.observe != nil {
			w.observe(&w.events, f, min(f.rule+1, taken.rule))
		}
		if f.rule < taken.rule {
			w.count(f.rule).events++
		}
		e.drops = append(e.drops, f.rule < taken.rule && w.table.rules[f.rule].action == Drop)
	}
	if w.observe == nil && slices.Contains(e.drops, true) {
		events.RemoveIf(e.dropNext)
	}
}
