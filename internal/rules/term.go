// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/pattern"
	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

// A truth is the answer of a term. When it is failed, the cursor holds the error.
// The term of a fork has more answers than yes: one for each key, counted from yes.
type truth int32

const (
	failed truth = iota - 1
	no
	yes
)

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

type operation uint8

const (
	opEqualText operation = iota // field == the string in literal
	opCompare                    // field's order to literal is one of accepted
	opMember                     // the answer that members has for field
	opKind                       // field has the kind of literal
	opText                       // matcher matches field; OTTL answers for other types
	opOTTL
	opNot
	opAnd // true when it has no args
	opOr  // false when it has no args
	opMemo
)

// A term is a compiled expression. It does not change once it is built.
type term struct {
	op       operation
	level    level // the deepest that it reads
	fallible bool
	impure   bool // it may answer differently for the same data
	severity bool // it is left to OTTL, and reads a log record's severity

	field    *field
	accepted syntax.Op
	literal  value
	members  *valueMap
	matcher  *pattern.Pattern
	nilIsNo  bool
	ottl     *evaluator
	lazy     func() (*evaluator, error) // in place of ottl, for a term that seldom needs it
	args     []*term
	slot     int // in the cursor's memos

	keys    []value // if set, the term holds exactly when field equals one of these
	id      string  // terms with one id mean the same
	pattern string  // of IsMatch
}

func (t *term) eval(c *cursor) truth {
	if t.field != nil {
		return t.test(t.field.read(c), c)
	}
	switch t.op {
	case opNot:
		r := t.args[0].eval(c)
		if r == failed {
			return failed
		}
		return truthOf(r == no)
	case opAnd:
		for _, arg := range t.args {
			if r := arg.eval(c); r != yes {
				return r
			}
		}
		return yes
	case opOr:
		for _, arg := range t.args {
			if r := arg.eval(c); r != no {
				return r
			}
		}
		return no
	case opMemo:
		m := &c.memos[t.slot]
		if m.epoch != c.epochs[t.level] {
			m.truth = t.args[0].eval(c)
			m.epoch, m.failure = c.epochs[t.level], c.failure
		} else if m.truth == failed {
			c.failure = m.failure
		}
		return m.truth
	}
	return t.askOTTL(c)
}

// test answers a term on a field, whose value is v.
func (t *term) test(v value, c *cursor) truth {
	switch t.op {
	case opEqualText:
		return truthOf(v.text == t.literal.text && v.kind == kindString)
	case opCompare:
		return truthOf(v.order(t.literal)&t.accepted != 0)
	case opMember:
		return t.members.get(v)
	case opKind:
		return truthOf(v.kind == t.literal.kind)
	}
	switch {
	case v.kind == kindString:
		return truthOf(t.matcher.Match(v.text))
	case v.kind == kindNil && t.nilIsNo:
		return no
	}
	return t.askOTTL(c)
}

func (t *term) askOTTL(c *cursor) (answer truth) {
	defer c.catch(&answer)
	e := t.ottl
	if e == nil {
		if e, c.failure = t.lazy(); e == nil {
			return failed
		}
	}
	return e.eval(c)
}

// join builds `not`, `and` or `or`.
func join(op operation, args ...*term) *term {
	if op != opNot && len(args) == 1 {
		return args[0]
	}
	t := &term{op: op, args: args}
	id := []byte{'0' + byte(op), '('}
	for _, arg := range args {
		t.level = max(t.level, arg.level)
		t.fallible = t.fallible || arg.fallible
		t.impure = t.impure || arg.impure
		id = append(append(id, arg.id...), ',')
	}
	t.id = string(id) + ")"
	return t
}

// operands returns what op joins in t, which may be only t itself.
func (t *term) operands(op operation) []*term {
	if t.op == op {
		return t.args
	}
	return []*term{t}
}

// size counts t and the terms inside it.
func (t *term) size() int {
	n := 1
	for _, arg := range t.args {
		n += arg.size()
	}
	return n
}

// member builds the term that holds when f equals one of keys.
func member(f *field, keys []value, id string) *term {
	t := &term{op: opMember, level: f.level, field: f, members: &valueMap{}, id: id}
	for _, key := range keys {
		if t.members.get(key) == no {
			t.members.put(key, yes)
			t.keys = append(t.keys, key)
		}
	}
	return t
}

// mergeEqualities turns each run of `x == a or x == b` into one look-up.
func mergeEqualities(alternatives []*term) []*term {
	var merged []*term
	for len(alternatives) > 0 {
		first, n := alternatives[0], 1
		for first.keys != nil && n < len(alternatives) && alternatives[n].keys != nil && alternatives[n].field == first.field {
			n++
		}
		if n > 1 {
			var keys []value
			for _, t := range alternatives[:n] {
				keys = append(keys, t.keys...)
			}
			first = member(first.field, keys, join(opOr, alternatives[:n]...).id)
		}
		merged, alternatives = append(merged, first), alternatives[n:]
	}
	return merged
}

// splitAlternatives cuts a condition at its outermost `or`s into parts that can be
// tried one by one. It stops at a part that can fail, as that fails those after it.
func splitAlternatives(t *term) []*term {
	parts := t.operands(opOr)
	for i, part := range parts {
		if part.fallible {
			return append(parts[:i:i], join(opOr, parts[i:]...))
		}
	}
	return parts
}
