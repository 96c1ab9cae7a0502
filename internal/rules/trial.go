// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Trial finds out what a table would do to some batches, and changes none of them.
// Call only the method of the table's signal. It is not safe for concurrent use.
type Trial struct {
	walk      *walk
	maxValues int
	watches   []*watch // in the order of the rules
}

// A watch collects the values that one pattern matches.
type watch struct {
	use
	rule      int32
	events    bool
	values    map[string]int64
	truncated bool
}

// RuleReport is what one rule would do.
type RuleReport struct {
	Name string
	// Items and SpanEvents are those that it would take, or in a dry run count.
	Items, SpanEvents int64
	// Errors counts failed conditions. A trial goes on after one, whatever the error mode.
	Errors     int64
	FirstError error
	Patterns   []PatternReport
}

// PatternReport lists what a call of IsMatch on a path matched, in the items that its rule took.
// For a call under `not` it lists what was matched, and so spared, in the items that reached the rule.
type PatternReport struct {
	Path, Pattern string
	Negated       bool
	// Values has those of the most items first.
	Values []ValueCount
	// Truncated is true if there were more distinct values than the trial keeps.
	Truncated bool
}

// ValueCount is a value, and the number of items that had it.
type ValueCount struct {
	Value string
	Items int64
}

// NewTrial keeps at most maxValues distinct values for each pattern.
func NewTrial(t *Table, maxValues int) *Trial {
	trial := &Trial{walk: newWalk(t), maxValues: maxValues}
	trial.walk.thorough, trial.walk.inPlace, trial.walk.observe = true, false, trial.observe
	for i, r := range t.rules {
		type identity struct {
			id              string
			negated, events bool
		}
		seen := map[identity]bool{}
		for _, c := range r.conditions {
			for _, u := range c.patterns {
				if key := (identity{u.term.id, u.negated, c.context == eventContext}); !seen[key] {
					seen[key] = true
					trial.watches = append(trial.watches, &watch{use: u, rule: int32(i), events: key.events, values: map[string]int64{}})
				}
			}
		}
	}
	return trial
}

// Metrics adds a batch to the trial.
func (t *Trial) Metrics(ctx context.Context, batch pmetric.Metrics) { try(ctx, t.walk, batch) }

// Logs adds a batch to the trial.
func (t *Trial) Logs(ctx context.Context, batch plog.Logs) { try(ctx, t.walk, batch) }

// Traces adds a batch to the trial.
func (t *Trial) Traces(ctx context.Context, batch ptrace.Traces) { try(ctx, t.walk, batch) }

// Profiles adds a batch to the trial.
func (t *Trial) Profiles(ctx context.Context, batch pprofile.Profiles) { try(ctx, t.walk, batch) }

func try[B Batch](ctx context.Context, w *walk, batch B) {
	w.ctx = ctx
	shapeOf[B]().stack(w, nil)(batch)
	w.leave()
}

func (t *Trial) observe(m *matcher, f *frame, end int32) {
	c := &t.walk.cursor
	for _, w := range t.watches {
		if w.rule >= end {
			return
		}
		took := slices.ContainsFunc(f.live, func(c candidate) bool { return c.state == matched && m.entries[c.entry].rule == w.rule })
		if w.events != (m == &t.walk.events) || !took && !w.negated || w.term.eval(c) != yes {
			continue
		}
		v := clip(w.term.field.read(c).String(), maxErrorBytes)
		if _, known := w.values[v]; known || len(w.values) < t.maxValues {
			w.values[strings.Clone(v)]++
		} else {
			w.truncated = true
		}
	}
}

// Report has an element for each rule, in order, and a last one for the default.
func (t *Trial) Report() []RuleReport {
	reports := make([]RuleReport, len(t.walk.counts))
	for i, c := range t.walk.counts {
		reports[i] = RuleReport{Name: t.walk.table.rules[i].name, Items: c.items, SpanEvents: c.events, Errors: c.errors, FirstError: c.failure}
	}
	for _, w := range t.watches {
		p := PatternReport{Path: w.term.field.name, Pattern: w.term.pattern, Negated: w.negated, Truncated: w.truncated}
		for v, n := range w.values {
			p.Values = append(p.Values, ValueCount{Value: v, Items: n})
		}
		slices.SortFunc(p.Values, func(a, b ValueCount) int {
			return cmp.Or(cmp.Compare(b.Items, a.Items), cmp.Compare(a.Value, b.Value))
		})
		reports[w.rule].Patterns = append(reports[w.rule].Patterns, p)
	}
	return reports
}
