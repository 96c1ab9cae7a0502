// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package compile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/bulkhead-otel/bulkhead/internal/rules/match"
	"github.com/bulkhead-otel/bulkhead/internal/rules/match/pattern"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse/syntax"
)

// A translator turns the conditions of one table into terms. The conditions share its fields and patterns.
type translator struct {
	contexts parse.Contexts
	fields   map[syntax.Path]*match.Field
	patterns map[string]*pattern.Pattern
	budget   budget // for the strings that patterns expand to

	// These are the condition that is being translated, and its result so far.
	source *parse.Condition
	result Condition
}

func newTranslator(contexts parse.Contexts) *translator {
	return &translator{
		contexts: contexts,
		fields:   map[syntax.Path]*match.Field{},
		patterns: map[string]*pattern.Pattern{},
		budget:   budget{left: maxExpansionBytes},
	}
}

func (tr *translator) translate(c *parse.Condition) Condition {
	tr.source = c
	tr.result = Condition{OnEvents: c.OnEvents()}
	root := tr.expr(c.Source.Parse(), false)
	if root == nil {
		tr.result = Condition{OnEvents: c.OnEvents()}
		parsed, _ := tr.parseInOwnContext(c.Source) // OTTL has accepted this text before.
		root = tr.ottlTerm(c.Source, c.Context, parsed)
	}
	tr.result.Root = root
	return tr.result
}

// expr returns nil if OTTL refuses some part of e on its own. The whole condition is then left to OTTL.
func (tr *translator) expr(e *syntax.Expr, negated bool) *Term {
	switch e.Kind {
	case syntax.True:
		return join(And)
	case syntax.False:
		return join(Or)
	case syntax.Not, syntax.And, syntax.Or:
		return tr.junction(e, negated)
	}
	t := tr.fastTerm(e)
	if t == nil {
		return tr.leaveToOTTL(e.Source)
	}
	if e.Func == "IsMatch" {
		tr.result.Patterns = append(tr.result.Patterns, PatternUse{Term: t, Pattern: e.Literal.Text, Negated: negated})
	}
	return t
}

func (tr *translator) junction(e *syntax.Expr, negated bool) *Term {
	if e.Kind == syntax.Not {
		negated = !negated
	}
	var args []*Term
	for _, arg := range e.Args {
		t := tr.expr(arg, negated)
		if t == nil {
			return nil
		}
		args = append(args, t)
	}
	switch e.Kind {
	case syntax.Not:
		return join(Not, args...)
	case syntax.And:
		return join(And, args...)
	}
	return join(Or, mergeEqualities(args)...)
}

// fastTerm has a case for each form of term that is evaluated without OTTL. It returns nil for any other.
func (tr *translator) fastTerm(e *syntax.Expr) *Term {
	if e.Kind == syntax.Opaque {
		return nil
	}
	f := tr.field(e.Path)
	if f == nil {
		return nil
	}
	switch e.Kind {
	case syntax.Compare:
		return tr.comparison(f, e)
	case syntax.Is:
		return fieldTerm(f, e.Func+" "+f.Name, match.IsType(f, e.Func))
	case syntax.Call:
		return tr.textCall(f, e)
	}
	return nil
}

func fieldTerm(f *match.Field, id string, test *match.Term) *Term {
	severity := f.Name == "log.severity_number" || f.Name == "log.severity_text"
	return &Term{Test: test, Field: f, ID: id, Level: f.Level, ReadsSeverity: severity}
}

// field returns the table's one field for the path, or nil if the fast path cannot read it.
func (tr *translator) field(p syntax.Path) *match.Field {
	p = qualify(tr.contexts, tr.source.Context, p)
	f, ok := tr.fields[p]
	if !ok {
		f = match.NewField(p)
		tr.fields[p] = f
	}
	return f
}

// qualify spells a path as package match knows it: with its context, and a difference as one name.
func qualify(contexts parse.Contexts, own *parse.Context, p syntax.Path) syntax.Path {
	withContext := func(name string) string {
		root, rest, _ := strings.Cut(name, ".")
		if context := contexts.Find(root); context != nil {
			return context.Name + "." + rest
		}
		return own.Name + "." + name
	}
	p.Name = withContext(p.Name)
	if p.Minus != "" {
		p.Name += " - " + withContext(p.Minus)
		p.Minus = ""
	}
	return p
}

func (tr *translator) comparison(f *match.Field, e *syntax.Expr) *Term {
	literal := e.Literal
	if f.IsDuration != (literal.Kind == syntax.Duration) {
		return nil
	}
	if literal.Kind == syntax.Enum {
		n, ok := tr.source.Context.Enum(literal.Text)
		if !ok {
			return nil
		}
		literal = syntax.Literal{Kind: syntax.Int, Int: n}
	}
	value := match.LiteralValue(literal)
	t := fieldTerm(f, fmt.Sprintf("%s %d %s", f.Name, e.Op, value.ID()), match.Compare(f, e.Op, value))
	if key, ok := value.Key(); ok && e.Op == syntax.Equal {
		t.Keys = []match.Value{key}
	}
	return t
}

// textCall translates HasPrefix, HasSuffix or IsMatch.
func (tr *translator) textCall(f *match.Field, e *syntax.Expr) *Term {
	text := e.Literal.Text
	id := fmt.Sprintf("%s(%s, %q)", e.Func, f.Name, text)
	var p *pattern.Pattern
	switch e.Func {
	case "HasPrefix":
		p = pattern.Prefix(text)
	case "HasSuffix":
		p = pattern.Suffix(text)
	default:
		p = tr.pattern(text)
		if p == nil {
			return nil
		}
		// A pattern that is only a list of strings can be indexed. The budget is charged for each use
		// of the pattern, because conditions share the pattern but each has its own list of keys.
		if set, size, ok := p.Exact(); ok && f.IsText && tr.mayExpand(size) {
			var keys []match.Value
			for _, s := range slices.Sorted(maps.Keys(set)) {
				keys = append(keys, match.StringValue(s))
			}
			return oneOf(f, keys, id)
		}
	}
	if f.IsText {
		return fieldTerm(f, id, match.Text(f, p, false, nil))
	}
	// OTTL has its own way to turn other types into text, and fails on some. Most fields never
	// hold another type, so OTTL parses the call only when the first such value turns up.
	source := e.Source.String()
	context := tr.contexts[f.Level]
	bare := tr.source.Bare
	otherTypes := sync.OnceValues(func() (parse.Parsed, error) { return context.Parse(source, bare) })
	t := fieldTerm(f, id, match.Text(f, p, e.Func == "IsMatch", otherTypes))
	t.mayFail = true
	return t
}

// pattern returns nil for an expression that does not compile. The call is then left to OTTL, which reports it.
func (tr *translator) pattern(expr string) *pattern.Pattern {
	p, ok := tr.patterns[expr]
	if !ok {
		p, _ = pattern.Compile(expr, tr.mayExpand)
		tr.patterns[expr] = p
	}
	return p
}

// mayExpand charges nothing for a pattern without alternatives, which is no larger than its text.
func (tr *translator) mayExpand(size pattern.Expansion) bool {
	return size.Alternatives <= 1 || tr.budget.spend(size.Alternatives*stringBytes+size.Bytes)
}

// oneOf builds the term that holds when f equals one of keys.
func oneOf(f *match.Field, keys []match.Value, id string) *Term {
	t := fieldTerm(f, id, match.OneOf(f, keys))
	seen := map[match.Value]bool{}
	for _, key := range keys {
		if !seen[key] {
			seen[key] = true
			t.Keys = append(t.Keys, key)
		}
	}
	return t
}

// mergeEqualities turns each run of `x == a or x == b` into one look-up.
func mergeEqualities(alternatives []*Term) []*Term {
	var merged []*Term
	for len(alternatives) > 0 {
		first := alternatives[0]
		n := 1
		for first.Keys != nil && n < len(alternatives) && alternatives[n].Keys != nil && alternatives[n].Field == first.Field {
			n++
		}
		if n > 1 {
			var keys []match.Value
			for _, t := range alternatives[:n] {
				keys = append(keys, t.Keys...)
			}
			first = oneOf(first.Field, keys, join(Or, alternatives[:n]...).ID)
		}
		merged = append(merged, first)
		alternatives = alternatives[n:]
	}
	return merged
}
