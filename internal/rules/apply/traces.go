// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

func tracesWalker(w *walk, out outputs[ptrace.Traces]) func(ptrace.Traces) {
	spans := newSplitter[ptrace.Span, ptrace.SpanSlice](w)
	scopes := newParent[ptrace.ScopeSpansSlice](spans, ptrace.ScopeSpans.Spans, copyScope)
	resources := newParent[ptrace.ResourceSpansSlice](scopes, ptrace.ResourceSpans.ScopeSpans, copyResource)
	resources.listIn = func(i int) ptrace.ResourceSpansSlice { return out.get(i, ptrace.NewTraces).ResourceSpans() }
	events := &eventFilter{walk: w}

	run := resources.forEachResource(func(r ptrace.ResourceSpans) {
		w.cursor.SetResourceSpans(r)
		resourceState := w.matchResource()
		resourceAt := w.reserve()
		for _, s := range r.ScopeSpans().All() {
			w.cursor.SetScopeSpans(s)
			scopeState := w.items.Step(parse.ScopeLevel, resourceState)
			scopeAt := w.reserve()
			if !w.takeAll(scopeState, s.Spans().Len()) {
				for _, span := range s.Spans().All() {
					w.cursor.SetSpan(span)
					spanState := w.takeOne(parse.RecordLevel, scopeState)
					if w.table.events != nil {
						events.filter(span.Events(), spanState.Rule())
					}
				}
			}
			spans.conclude(scopeAt, s.Spans())
		}
		scopes.conclude(resourceAt, r.ScopeSpans())
	})
	return func(batch ptrace.Traces) { run(batch.ResourceSpans()) }
}

// An eventFilter applies the spanevent conditions to the spans that are not dropped.
type eventFilter struct {
	walk  *walk
	drops []bool // by event of the current span
}

// filter gives each event to the first rule that matches it, among those before the rule that took the span.
func (e *eventFilter) filter(events ptrace.SpanEventSlice, spanRule int32) {
	w := e.walk
	if events.Len() == 0 || w.refusal != nil || w.table.destinations[spanRule] == dropped {
		return
	}
	// Most spans have no events, so the program for events looks at a resource, scope or span only now.
	spanState := w.events.CatchUp(parse.RecordLevel)
	e.drops = e.drops[:0]
	for _, event := range events.All() {
		w.cursor.SetEvent(event)
		s := w.events.Step(parse.DetailLevel, spanState)
		if s.HasDryRunOrFailure() {
			w.countOutcomes(&w.events, s, 1, spanRule)
		}
		if w.observe != nil {
			w.show(&w.events, s, min(s.Rule()+1, spanRule))
		}
		taken := s.Rule() < spanRule
		if taken {
			w.count(s.Rule()).SpanEvents++
		}
		e.drops = append(e.drops, taken && w.table.destinations[s.Rule()] == dropped)
	}
	if w.observe == nil && slices.Contains(e.drops, true) {
		i := -1
		events.RemoveIf(func(ptrace.SpanEvent) bool {
			i++
			return e.drops[i]
		})
	}
}
