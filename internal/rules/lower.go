// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/pattern"
	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

// A lowerer turns the conditions of one table into terms.
type lowerer struct {
	ladder   ladder
	fields   map[syntax.Path]*field
	patterns map[string]*pattern.Pattern
	budget   budget // for the strings that patterns expand to
}

func newLowerer(l ladder) *lowerer {
	return &lowerer{
		ladder:   l,
		fields:   map[syntax.Path]*field{},
		patterns: map[string]*pattern.Pattern{},
		budget:   budget{left: maxExpansionBytes},
	}
}

func (lw *lowerer) lower(c *condition) {
	if c.root = lw.expr(c, c.source.Parse(), false); c.root == nil {
		c.fallback, c.patterns = nil, nil
		eval, _ := c.context.parse(c.source.String(), c.bare) // It has been validated.
		c.root = c.leave(c.source, c.context, eval)
	}
}

var kindsAsked = map[string]kind{"IsString": kindString, "IsInt": kindInt, "IsDouble": kindDouble, "IsBool": kindBool}

// expr returns nil if OTTL does not take some part of e by itself.
func (lw *lowerer) expr(c *condition, e *syntax.Expr, negated bool) *term {
	var t *term
	switch e.Kind {
	case syntax.True:
		return join(opAnd)
	case syntax.False:
		return join(opOr)
	case syntax.Not, syntax.And, syntax.Or:
		return lw.junction(c, e, negated)
	case syntax.Compare:
		t = lw.comparison(c, e)
	case syntax.Is:
		if f := lw.field(c, e.Path); f != nil {
			t = &term{op: opKind, level: f.level, field: f, literal: value{kind: kindsAsked[e.Func]}, id: e.Func + " " + f.name}
		}
	case syntax.Call:
		if t = lw.call(c, e); t != nil && e.Func == "IsMatch" {
			c.patterns = append(c.patterns, use{term: t, negated: negated})
		}
	}
	if t != nil {
		return t
	}
	return lw.opaque(c, e.Source)
}

func (lw *lowerer) junction(c *condition, e *syntax.Expr, negated bool) *term {
	args := make([]*term, len(e.Args))
	for i, arg := range e.Args {
		if args[i] = lw.expr(c, arg, negated != (e.Kind == syntax.Not)); args[i] == nil {
			return nil
		}
	}
	switch e.Kind {
	case syntax.Not:
		return join(opNot, args...)
	case syntax.And:
		return join(opAnd, args...)
	}
	return join(opOr, mergeEqualities(args)...)
}

func (lw *lowerer) field(c *condition, p syntax.Path) *field {
	qualify := func(name string) string {
		root, rest, _ := strings.Cut(name, ".")
		if context := lw.ladder.find(root); context != nil {
			return context.name + "." + rest
		}
		return c.context.name + "." + name
	}
	if p.Name = qualify(p.Name); p.Minus != "" {
		p.Name, p.Minus = p.Name+" - "+qualify(p.Minus), ""
	}
	f, ok := lw.fields[p]
	if !ok {
		f = newField(p)
		lw.fields[p] = f
	}
	return f
}

func (lw *lowerer) comparison(c *condition, e *syntax.Expr) *term {
	f := lw.field(c, e.Path)
	if f == nil || f.duration != (e.Literal.Kind == syntax.Duration) {
		return nil
	}
	t := &term{op: opCompare, level: f.level, field: f, accepted: e.Op}
	switch l := e.Literal; l.Kind {
	case syntax.String:
		t.literal = stringValue(l.Text)
	case syntax.Int, syntax.Duration:
		t.literal = intValue(l.Int)
	case syntax.Float:
		t.literal = doubleValue(l.Float)
	case syntax.Bool:
		t.literal = boolValue(l.Bool)
	case syntax.Enum:
		n, ok := c.context.enum(l.Text)
		if !ok {
			return nil
		}
		t.literal = intValue(n)
	}
	t.id = fmt.Sprintf("%s %d %d %q", f.name, t.accepted, t.literal.kind, t.literal)
	if key, ok := t.literal.key(); ok && e.Op == syntax.Equal {
		t.keys = []value{key}
		if key.kind == kindString {
			t.op = opEqualText
		}
	}
	return t
}

func (lw *lowerer) call(c *condition, e *syntax.Expr) *term {
	f, text := lw.field(c, e.Path), e.Literal.Text
	if f == nil {
		return nil
	}
	t := &term{op: opText, level: f.level, field: f, id: fmt.Sprintf("%s(%s, %q)", e.Func, f.name, text)}
	switch e.Func {
	case "HasPrefix":
		t.matcher = pattern.Prefix(text)
	case "HasSuffix":
		t.matcher = pattern.Suffix(text)
	default:
		p := lw.pattern(text)
		if p == nil {
			return nil
		}
		t.matcher, t.nilIsNo = p, true
		// Conditions share a pattern, but each has its own list of keys.
		if set, size, ok := p.Exact(); ok && f.text && lw.mayExpand(size) {
			var keys []value
			for _, s := range slices.Sorted(maps.Keys(set)) {
				keys = append(keys, stringValue(s))
			}
			t = member(f, keys, t.id)
		}
		t.pattern = text
	}
	if !f.text {
		// OTTL has its own way to make text of other types, and fails on some. Most fields never hold one.
		source, context, bare := e.Source.String(), lw.ladder[f.level], c.bare
		t.fallible, t.lazy = true, sync.OnceValues(func() (*evaluator, error) { return context.parse(source, bare) })
	}
	return t
}

func (lw *lowerer) pattern(expr string) *pattern.Pattern {
	p, ok := lw.patterns[expr]
	if !ok {
		p, _ = pattern.Compile(expr, lw.mayExpand) // OTTL reports a bad one
		lw.patterns[expr] = p
	}
	return p
}

// mayExpand charges nothing for a pattern without alternatives, which is no larger than its text.
func (lw *lowerer) mayExpand(size pattern.Expansion) bool {
	return size.Alternatives <= 1 || lw.budget.spend(size.Alternatives*stringBytes+size.Bytes)
}

// opaque leaves a term to OTTL, in the highest context where it is valid with no bare path.
func (lw *lowerer) opaque(c *condition, s syntax.Source) *term {
	text, own := s.String(), c.context.level
	if from := lw.ladder.guess(s, c.context).level; from < own && !impure(s) {
		for _, context := range lw.ladder[from:own] {
			if eval, err := context.parse(text, false); err == nil {
				return c.leave(s, context, eval)
			}
		}
	}
	eval, err := c.context.parse(text, c.bare)
	if err != nil {
		return nil
	}
	return c.leave(s, c.context, eval)
}

// leave builds the term for something that OTTL evaluates.
func (c *condition) leave(s syntax.Source, context *ottlContext, eval *evaluator) *term {
	c.fallback = append(c.fallback, s.String())
	return &term{
		op: opOTTL, level: context.level, fallible: true, impure: impure(s), ottl: eval,
		severity: s.Mentions("severity_number", "severity_text"),
		id:       fmt.Sprintf("%s %q", context.name, s),
	}
}
