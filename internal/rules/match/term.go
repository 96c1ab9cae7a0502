// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package match

import (
	"github.com/bulkhead-otel/bulkhead/internal/rules/match/pattern"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse/syntax"
)

// Answer is the result of a term. The term of an index has more answers than Yes: one for each key, counted from Yes.
type Answer int32

// The answers of a term. After Failed, the cursor holds the error.
const (
	Failed Answer = iota - 1
	No
	Yes
)

func answerOf(b bool) Answer {
	if b {
		return Yes
	}
	return No
}

type operation uint8

const (
	opEqualText operation = iota // The field equals the string in literal.
	opCompare                    // The field's order relative to literal is one of accepted.
	opMember                     // The answer is the one that members has for the field.
	opKind                       // The field has the kind of literal.
	opText                       // The field is a string that pattern matches. OTTL answers for other types.
	opOTTL
	opNot
	opAnd
	opOr
	opMemo
)

// Term is an expression that is ready to be evaluated. It does not change once it is built.
type Term struct {
	op      operation
	level   parse.Level // of the element that OTTL sees, or that a memo belongs to
	nilIsNo bool

	field    *Field
	accepted syntax.Op
	literal  Value
	members  *valueMap
	pattern  *pattern.Pattern

	parsed     parse.Parsed
	parseLater func() (parse.Parsed, error) // in place of parsed, for a term that seldom needs OTTL

	args []*Term
	slot int // in the cursor's memos
}

// Compare holds if the field's order relative to literal is one of accepted.
func Compare(f *Field, accepted syntax.Op, literal Value) *Term {
	if accepted == syntax.Equal && literal.kind == kindString {
		return &Term{op: opEqualText, field: f, literal: literal}
	}
	return &Term{op: opCompare, field: f, accepted: accepted, literal: literal}
}

// OneOf holds if the field equals one of keys, each of which must come from [Value.Key].
func OneOf(f *Field, keys []Value) *Term {
	t := &Term{op: opMember, field: f, members: &valueMap{}}
	for _, key := range keys {
		t.members.put(key, Yes)
	}
	return t
}

var kindsAsked = map[string]kind{"IsString": kindString, "IsInt": kindInt, "IsDouble": kindDouble, "IsBool": kindBool}

// IsType answers as the converter of that name does: IsString, IsInt, IsDouble or IsBool.
func IsType(f *Field, converter string) *Term {
	return &Term{op: opKind, field: f, literal: Value{kind: kindsAsked[converter]}}
}

// Text holds if the field is a string that p matches. For a value of another type it asks the condition
// that otherTypes returns, which must be in the context of the field. With nilIsNo, nil does not need OTTL.
func Text(f *Field, p *pattern.Pattern, nilIsNo bool, otherTypes func() (parse.Parsed, error)) *Term {
	return &Term{op: opText, level: f.Level, field: f, pattern: p, nilIsNo: nilIsNo, parseLater: otherTypes}
}

// OTTL leaves the answer to OTTL. The level is that of the context in which the condition was parsed.
func OTTL(level parse.Level, parsed parse.Parsed) *Term {
	return &Term{op: opOTTL, level: level, parsed: parsed}
}

// Not negates a term.
func Not(t *Term) *Term { return &Term{op: opNot, args: []*Term{t}} }

// And holds if all of args do, and so also if there are none.
func And(args []*Term) *Term { return &Term{op: opAnd, args: args} }

// Or holds if one of args does.
func Or(args []*Term) *Term { return &Term{op: opOr, args: args} }

// Memo evaluates t at most once for each element of the level. The slot must be unique in its table.
func Memo(t *Term, level parse.Level, slot int) *Term {
	return &Term{op: opMemo, level: level, slot: slot, args: []*Term{t}}
}

// A memo is the answer of a term for the element of one epoch.
type memo struct {
	epoch   uint64
	answer  Answer
	failure error
}

// Eval answers the term for the element under the cursor.
func (t *Term) Eval(c *Cursor) Answer {
	if t.field != nil {
		return t.test(t.field.Read(c), c)
	}
	switch t.op {
	case opNot:
		r := t.args[0].Eval(c)
		if r == Failed {
			return Failed
		}
		return answerOf(r == No)
	case opAnd:
		for _, arg := range t.args {
			if r := arg.Eval(c); r != Yes {
				return r
			}
		}
		return Yes
	case opOr:
		for _, arg := range t.args {
			if r := arg.Eval(c); r != No {
				return r
			}
		}
		return No
	case opMemo:
		m := &c.memos[t.slot]
		if m.epoch != c.epochs[t.level] {
			m.answer = t.args[0].Eval(c)
			m.epoch = c.epochs[t.level]
			m.failure = c.failure
		} else if m.answer == Failed {
			c.failure = m.failure
		}
		return m.answer
	}
	return t.askOTTL(c)
}

// test answers a term on a field, whose value is v.
func (t *Term) test(v Value, c *Cursor) Answer {
	switch t.op {
	case opEqualText:
		return answerOf(v.text == t.literal.text && v.kind == kindString)
	case opCompare:
		return answerOf(v.order(t.literal)&t.accepted != 0)
	case opMember:
		return t.members.get(v)
	case opKind:
		return answerOf(v.kind == t.literal.kind)
	}
	switch {
	case v.kind == kindString:
		return answerOf(t.pattern.Match(v.text))
	case v.kind == kindNil && t.nilIsNo:
		return No
	}
	return t.askOTTL(c)
}
