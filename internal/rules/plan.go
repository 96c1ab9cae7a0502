// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import "go.opentelemetry.io/collector/pdata/pcommon"

// These are the steps of every signal's loops. The loops themselves are not generic, because Go
// calls a method of a type parameter indirectly, which is slow beside the little work that an item needs.

// openResource starts the plan of a resource. It and the other openers return what is known
// about the items in the container, and its place in the plan, for [tier.conclude].
func (w *walk) openResource(r pcommon.Resource, url string) (*frame, int) {
	w.resource, w.attributes[resourceLevel], w.resourceURL = r, r.Attributes(), schemaURL(url)
	if w.refusal != nil { // the rest of the batch is only counted
		return &w.table.refused, w.reserve()
	}
	return w.enter(resourceLevel, &w.items.root), w.reserve()
}

func (w *walk) openScope(s pcommon.InstrumentationScope, url string, above *frame) (*frame, int) {
	w.scope, w.attributes[scopeLevel], w.scopeURL = s, s.Attributes(), schemaURL(url)
	return w.enter(scopeLevel, above), w.reserve()
}

// enter narrows above to the element that the cursor now has at level l.
func (w *walk) enter(l level, above *frame) *frame {
	w.epochs[l]++
	return w.items.step(l, above)
}

func (w *walk) reserve() int {
	w.plan = append(w.plan, mixed)
	return len(w.plan) - 1
}

// takeAll plans n items at once, and is false if each must be looked at.
func (w *walk) takeAll(f *frame, n int) bool {
	if !f.settled() || w.thorough || n == 0 {
		return n == 0
	}
	w.plan = append(w.plan, w.take(f, n))
	return true
}

// takeOne plans the item that the cursor now has at level l, and returns its frame.
func (w *walk) takeOne(l level, attributes pcommon.Map, above *frame) *frame {
	w.attributes[l] = attributes
	f := w.enter(l, above)
	w.plan = append(w.plan, w.take(f, 1))
	if w.observe != nil {
		w.observe(&w.items, f, f.rule+1)
	}
	return f
}

func (w *walk) nextFate() fate {
	w.read++
	return w.plan[w.read-1]
}
