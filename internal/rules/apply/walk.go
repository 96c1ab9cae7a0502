// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import (
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"

	"github.com/bulkhead-otel/bulkhead/internal/rules/match"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

// A walk is the state of one batch on its way through a table. It serves one goroutine, and is reused.
//
// Its methods are the steps that the loops of every signal share. The loops themselves are not generic, because
// Go calls a method of a type parameter indirectly, which is slow beside the little work that an item needs.
type walk struct {
	cursor        match.Cursor
	table         *Table
	items, events match.Matcher

	// plan holds the destination of each element of one resource, in the order of the batch.
	// Only a container whose destination is mixed is followed by those of its children.
	plan     []destination
	planRead int // how much of the plan has been carried out

	// inPlace is set if items only stay or go. Each container is then filtered as soon as its own items are decided.
	inPlace bool
	// visitAll has the walk enter every item, even if the state of its container is decided.
	visitAll bool
	// observe, if set, sees each item and event. The batch is then neither changed nor refused.
	observe func(Observation)

	counts  []Count // by rule
	touched []int32 // the rules whose count is not zero
	refusal error
}

// Count is what one rule did.
type Count struct {
	Items, SpanEvents, Errors int64
	FirstError                error

	touched bool
}

func newWalk(t *Table) *walk {
	w := &walk{table: t, counts: make([]Count, len(t.rules)), inPlace: len(t.outputs) <= 1}
	w.items = match.NewMatcher(t.items, &w.cursor)
	if t.events != nil {
		w.events = match.NewMatcher(t.events, &w.cursor)
		w.visitAll = true
	}
	return w
}

// matchResource returns the state of the resource under the cursor.
func (w *walk) matchResource() *match.State {
	if w.refusal != nil {
		return w.table.items.Unmatched() // The rest of a refused batch is only counted.
	}
	return w.items.Step(parse.ResourceLevel, w.table.items.Start())
}

// reserve makes a place in the plan for a container. [splitter.conclude] fills it in.
func (w *walk) reserve() int {
	w.plan = append(w.plan, mixed)
	return len(w.plan) - 1
}

// takeAll plans the n items of a container at once. It returns false if each must be looked at.
func (w *walk) takeAll(s *match.State, n int) bool {
	if n == 0 {
		return true
	}
	if !s.Decided() || w.visitAll {
		return false
	}
	w.plan = append(w.plan, w.take(s, n))
	return true
}

// takeOne plans the item that the cursor has at level l, and returns its state.
func (w *walk) takeOne(l parse.Level, parent *match.State) *match.State {
	s := w.items.Step(l, parent)
	w.plan = append(w.plan, w.take(s, 1))
	if w.observe != nil {
		w.show(&w.items, s, s.Rule()+1)
	}
	return s
}

func (w *walk) nextDestination() destination {
	w.planRead++
	return w.plan[w.planRead-1]
}

func (w *walk) count(rule int32) *Count {
	c := &w.counts[rule]
	if !c.touched {
		c.touched = true
		w.touched = append(w.touched, rule)
	}
	return c
}

// countOutcomes counts the dry runs and failures that n items or events met in the rules before end.
func (w *walk) countOutcomes(m *match.Matcher, s *match.State, n int64, end int32) {
	for _, o := range m.Outcomes(s) {
		switch {
		case o.Rule >= end || w.refusal != nil:
			return
		case o.Err != nil:
			w.countFailure(o, n)
		case o.DryRun && m == &w.events:
			w.count(o.Rule).SpanEvents += n
		case o.DryRun:
			w.count(o.Rule).Items += n
		}
	}
}

func (w *walk) countFailure(o match.Outcome, n int64) {
	rule := &w.table.rules[o.Rule]
	c := w.count(o.Rule)
	c.Errors += n
	if c.FirstError == nil {
		c.FirstError = rule.Key.Failure(o.Condition, o.Err)
	}
	if rule.ErrorMode == ottl.PropagateError && w.observe == nil {
		w.refusal = c.FirstError
	}
}

// reset makes the walk ready for another batch.
func (w *walk) reset() {
	for _, rule := range w.touched {
		w.counts[rule] = Count{}
	}
	w.touched = w.touched[:0]
	w.refusal = nil
	w.cursor.End()
}
