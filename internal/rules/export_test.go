// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

// LimitTrails leaves each trail of the table that many bytes.
func (t *Table) LimitTrails(bytes int64) {
	for _, p := range []*program{t.items, t.events} {
		if p != nil {
			p.trail.room.Store(bytes)
		}
	}
}

// TrailRoom is the bytes that the trail for items has left.
func (t *Table) TrailRoom() int64 { return t.items.trail.room.Load() }

// CompileWithPanicIn compiles one condition on log records, with a panic in one step: "parse" or "enum".
func CompileWithPanicIn(step, condition string) error {
	faulty := *logContext
	if step == "parse" {
		faulty.parse = func(string, bool) (*evaluator, error) { panic("injected") }
	} else {
		faulty.enum = func(string) (int64, bool) { panic("injected") }
	}
	list := []RouteRule{{Rule: Rule{Name: "r", Conditions: []string{"true", condition}}}}
	_, err := compile("logs::rules", ladder{resourceContext, scopeContext, &faulty}, list)
	return err
}
