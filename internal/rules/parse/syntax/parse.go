// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package syntax

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Kind is the form of an [Expr].
type Kind uint8

// The forms of an expression.
const (
	Opaque  Kind = iota // anything else: only Source is set
	True                // the literal
	False               // the literal
	Not                 // of Args[0]
	And                 // of Args
	Or                  // of Args
	Compare             // Path Op Literal, turned round if it was written the other way
	Call                // Func(Path, Literal), where the literal is a string
	Is                  // Func(Path), which asks for the type
)

// Op is a comparison, as the set of orderings for which it holds.
type Op uint8

// The orderings of two values. Unordered is that of NaN, and of values of different types.
const (
	Less Op = 1 << iota
	Equal
	Greater
	Unordered

	NotEqual = Less | Greater | Unordered
)

var (
	ops       = map[string]Op{"==": Equal, "!=": NotEqual, "<": Less, "<=": Less | Equal, ">": Greater, ">=": Greater | Equal}
	converses = map[string]string{"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
)

// Path is a dotted name with at most one string key, at its end.
type Path struct {
	Name  string
	Key   string
	Keyed bool
	// Minus is a second name, whose value is subtracted. Only a comparison has one.
	Minus string
}

// LiteralKind is the type of a [Literal].
type LiteralKind uint8

// The types of a literal.
const (
	Nil LiteralKind = iota
	String
	Int
	Float
	Bool
	Enum
	Duration // written Duration("1s"); Int holds the nanoseconds
)

// Literal is a constant. Text holds a string, or an enum's symbol.
type Literal struct {
	Kind  LiteralKind
	Text  string
	Int   int64
	Float float64
	Bool  bool
}

// Expr is a node of a condition.
type Expr struct {
	Kind    Kind
	Source  Source
	Args    []*Expr
	Path    Path
	Op      Op
	Func    string
	Literal Literal
}

// Parse reads the condition. It recurses as deep as [Source.Depth].
//
// Like OTTL it folds constants first, so `Fails() and false` is false without an error.
func (s Source) Parse() *Expr {
	if e, ok := s.list(Or); ok {
		return e
	}
	return &Expr{Source: s}
}

// list reads operands joined by `or` or by `and`. It fails where only OTTL can tell the structure.
func (s Source) list(kind Kind) (*Expr, bool) {
	keyword := "or"
	decisive, neutral := True, False // The first constant decides the whole list, and the second changes nothing.
	operand := func(part Source) (*Expr, bool) { return part.list(And) }
	if kind == And {
		keyword = "and"
		decisive, neutral = False, True
		operand = Source.unary
	}
	e := &Expr{Kind: kind, Source: s}
	for _, part := range s.split(keyword) {
		arg, ok := operand(part)
		switch {
		case !ok:
			return nil, false
		case arg.Kind == kind:
			e.Args = append(e.Args, arg.Args...)
		case arg.Kind != neutral:
			e.Args = append(e.Args, arg)
		}
	}
	switch {
	case slices.ContainsFunc(e.Args, func(arg *Expr) bool { return arg.Kind == decisive }):
		return &Expr{Kind: decisive, Source: s}, true
	case len(e.Args) == 0:
		return &Expr{Kind: neutral, Source: s}, true
	case len(e.Args) == 1:
		return e.Args[0], true
	}
	return e, true
}

// split cuts at each separator that is outside all brackets.
func (s Source) split(separator string) []Source {
	var parts []Source
	var depth, from int
	for i, t := range s.tokens {
		depth += t.nesting()
		if depth == 0 && t.is(separator) {
			parts = append(parts, s.slice(from, i))
			from = i + 1
		}
	}
	return append(parts, s.slice(from, len(s.tokens)))
}

// enclosed reports whether one pair of parentheses holds everything.
func (s Source) enclosed() bool {
	depth := 0
	for i, t := range s.tokens {
		depth += t.nesting()
		if depth <= 0 {
			return i == len(s.tokens)-1 && s.tokens[0].is("(") && t.is(")")
		}
	}
	return false
}

func (s Source) unary() (*Expr, bool) {
	if len(s.tokens) == 0 || !s.tokens[0].is("not") {
		return s.primary()
	}
	e, ok := s.slice(1, len(s.tokens)).primary()
	if !ok {
		return nil, false
	}
	return s.negate(e), true
}

func (s Source) negate(e *Expr) *Expr {
	switch e.Kind {
	case True:
		return &Expr{Kind: False, Source: s}
	case False:
		return &Expr{Kind: True, Source: s}
	case Not:
		return e.Args[0]
	}
	return &Expr{Kind: Not, Source: s, Args: []*Expr{e}}
}

func (s Source) primary() (*Expr, bool) {
	n := len(s.tokens)
	switch {
	case s.enclosed():
		return s.slice(1, n-1).list(Or)
	case n == 1 && s.tokens[0].is("true"):
		return &Expr{Kind: True, Source: s}, true
	case n == 1 && s.tokens[0].is("false"):
		return &Expr{Kind: False, Source: s}, true
	case s.literalsOnly(), len(s.split("=>")) > 1:
		// OTTL folds a comparison of two literals into a constant, which can remove the terms around it.
		// A lambda without parentheses takes in the `and` or `or` that follows it. Both are left to OTTL.
		return nil, false
	}
	if e := s.call(); e != nil {
		return e, true
	}
	if e := s.comparison(); e != nil {
		return e, true
	}
	return &Expr{Source: s}, true
}

func (s Source) literalsOnly() bool {
	for i, t := range s.tokens {
		if t.kind == lower || t.kind == upper && i+1 < len(s.tokens) && s.tokens[i+1].is("(") {
			return false
		}
	}
	return true
}

func (s Source) comparison() *Expr {
	i := slices.IndexFunc(s.tokens, func(t token) bool { return t.kind == symbol && ops[t.text] != 0 })
	if i < 0 {
		return nil
	}
	op := s.tokens[i].text
	left, right := s.slice(0, i), s.slice(i+1, len(s.tokens))
	literal, ok := right.literal()
	if !ok {
		literal, ok = left.literal()
		if !ok {
			return nil
		}
		left = right
		op = converses[op]
	}
	if path, isPath := left.operand(); isPath {
		return &Expr{Kind: Compare, Source: s, Path: path, Op: ops[op], Literal: literal}
	}
	call := left.call()
	switch {
	case call == nil, literal.Kind != Bool, op != "==" && op != "!=":
		return nil
	case literal.Bool == (op == "=="):
		return call
	}
	return s.negate(call)
}

func (s Source) call() *Expr {
	n := len(s.tokens)
	if n < 4 || !s.slice(1, n).enclosed() {
		return nil
	}
	arguments := s.slice(2, n-1).split(",")
	path, ok := arguments[0].path()
	if !ok {
		return nil
	}
	switch name := s.tokens[0].text; name {
	case "IsString", "IsInt", "IsDouble", "IsBool":
		return &Expr{Kind: Is, Source: s, Func: name, Path: path}
	case "IsMatch", "HasPrefix", "HasSuffix":
		if literal, ok := arguments[len(arguments)-1].literal(); ok && literal.Kind == String {
			return &Expr{Kind: Call, Source: s, Func: name, Path: path, Literal: literal}
		}
	}
	return nil
}

// operand reads a path or the difference of two, in parentheses or not.
func (s Source) operand() (Path, bool) {
	if s.enclosed() {
		s = s.slice(1, len(s.tokens)-1)
	}
	parts := s.split("-")
	p, ok := parts[0].path()
	if len(parts) != 2 {
		return p, ok && len(parts) == 1
	}
	q, alsoOK := parts[1].path()
	p.Minus = q.Name
	return p, ok && alsoOK && !p.Keyed && !q.Keyed
}

func (s Source) path() (p Path, ok bool) {
	t := s.tokens
	if n := len(t); n > 3 && t[n-3].is("[") && t[n-2].kind == quoted && t[n-1].is("]") {
		p.Key, p.Keyed = unquote(t[n-2].text)
		if !p.Keyed {
			return p, false
		}
		t = t[:n-3]
	}
	var name strings.Builder
	for i := range t {
		if i%2 == 0 && t[i].kind != lower || i%2 == 1 && !t[i].is(".") {
			return p, false
		}
		name.WriteString(t[i].text)
	}
	p.Name = name.String()
	return p, len(t)%2 == 1
}

func (s Source) literal() (Literal, bool) {
	t := s.tokens
	if len(t) == 4 && t[0].text == "Duration" && t[1].is("(") && t[2].kind == quoted && t[3].is(")") {
		text, _ := unquote(t[2].text)
		d, err := time.ParseDuration(text)
		return Literal{Kind: Duration, Int: int64(d)}, err == nil
	}
	sign := int64(1)
	if len(t) == 2 && t[0].is("-") && (t[1].kind == integer || t[1].kind == decimal) {
		t = t[1:]
		sign = -1
	}
	if len(t) != 1 {
		return Literal{}, false
	}
	switch text := t[0].text; {
	case t[0].kind == quoted:
		text, ok := unquote(text)
		return Literal{Kind: String, Text: text}, ok
	case t[0].kind == integer:
		n, err := strconv.ParseInt(text, 0, 64) // As in OTTL, 010 is eight.
		return Literal{Kind: Int, Int: sign * n}, err == nil
	case t[0].kind == decimal:
		f, err := strconv.ParseFloat(text, 64)
		return Literal{Kind: Float, Float: float64(sign) * f}, err == nil
	case t[0].kind == upper:
		return Literal{Kind: Enum, Text: text}, true
	case t[0].is("true"), t[0].is("false"):
		return Literal{Kind: Bool, Bool: text == "true"}, true
	}
	return Literal{Kind: Nil}, t[0].is("nil")
}

// unquote differs from strconv.Unquote as OTTL does: "\xff" is the rune U+00FF, and a raw newline is allowed.
func unquote(literal string) (string, bool) {
	var out strings.Builder
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, '"')
		if err != nil {
			return "", false
		}
		out.WriteRune(r)
		rest = tail
	}
	return out.String(), true
}
