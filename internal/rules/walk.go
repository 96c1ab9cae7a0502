// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
)

// maxErrorBytes bounds OTTL's message, which may quote the data.
const maxErrorBytes = 1024

// A walk is the state of one batch on its way through a table. It serves one goroutine, and is reused.
type walk struct {
	cursor
	table         *Table
	items, events matcher

	// plan holds the fate of each element, in the order of the batch. Only an element
	// whose fate is mixed is followed by those of its children.
	plan []fate
	read int

	// inPlace is set if items only stay or go. Then nothing need wait for the plan of a whole resource.
	inPlace bool
	// thorough enters every item, even when a container has settled it.
	thorough bool
	// observe, if set, sees each item or event and the rule that ends its search. Nothing is then changed or refused.
	observe func(m *matcher, f *frame, end int32)

	counts  []count // by rule
	touched []int32 // the rules whose count is not zero
	refusal error

	touch int // of reading ahead
}

// A count is what one rule did to one batch.
type count struct {
	items, events, errors int64
	failure               error // the first
	touched               bool
}

func newWalk(t *Table) *walk {
	w := &walk{table: t, counts: make([]count, len(t.rules)), inPlace: len(t.outputs) <= 1}
	w.memos = make([]memo, t.memos)
	w.items.init(t.items, &w.cursor)
	if t.events != nil {
		w.events.init(t.events, &w.cursor)
		w.thorough = true
	}
	return w
}

func (w *walk) count(rule int32) *count {
	c := &w.counts[rule]
	if !c.touched {
		c.touched = true
		w.touched = append(w.touched, rule)
	}
	return c
}

// take counts n items that f has settled, and returns their fate.
func (w *walk) take(f *frame, n int) fate {
	w.count(f.rule).items += int64(n)
	if f.noted {
		w.note(&w.items, f, int64(n), f.rule+1)
	}
	return w.table.rules[f.rule].fate
}

// note counts the dry runs and failures that n items or events met in the rules before end.
func (w *walk) note(m *matcher, f *frame, n int64, end int32) {
	for _, c := range f.live {
		switch e := &m.entries[c.entry]; {
		case e.rule >= end || w.refusal != nil:
			return
		case c.state == broken:
			tally := w.count(e.rule)
			if tally.errors += n; tally.failure == nil {
				tally.failure = w.failureOf(m, c)
			}
			if w.table.rules[e.rule].errorMode == ottl.PropagateError && w.observe == nil {
				w.refusal = tally.failure
			}
		case e.dryRun && m == &w.events:
			w.count(e.rule).events += n
		case e.dryRun:
			w.count(e.rule).items += n
		}
	}
}

func (w *walk) failureOf(m *matcher, c candidate) error {
	e := &m.entries[c.entry]
	return fmt.Errorf("%s: conditions[%d]: %s", w.table.rules[e.rule].key, e.condition, clip(m.failures[c.entry].Error(), maxErrorBytes))
}

// reset makes the walk ready for another batch.
func (w *walk) reset() {
	for _, rule := range w.touched {
		w.counts[rule] = count{}
	}
	w.touched, w.refusal = w.touched[:0], nil
	w.leave()
}
