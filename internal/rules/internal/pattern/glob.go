// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package pattern

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// Bounds on the expansion of one expression, past which it is left to regexp.
const (
	maxPieces    = 1 << 14
	maxClassSize = 16
)

// A piece is a literal, `^`, `$` or `.*`.
type piece struct {
	op   syntax.Op
	text string
}

// expand multiplies the alternatives out, into sequences of which any one must match.
func expand(re *syntax.Regexp) (sequences [][]piece, ok bool) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return [][]piece{nil}, true
	case syntax.OpBeginText, syntax.OpEndText:
		return [][]piece{{{op: re.Op}}}, true
	case syntax.OpLiteral:
		text, ok := literal(re)
		return [][]piece{{{op: re.Op, text: text}}}, ok
	case syntax.OpStar:
		op := re.Sub[0].Op
		return [][]piece{{{op: syntax.OpStar}}}, op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL
	case syntax.OpCapture:
		return expand(re.Sub[0])
	case syntax.OpQuest:
		sequences, ok = expand(re.Sub[0])
		return append(sequences, nil), ok
	case syntax.OpCharClass: // the parser turns a|b into [ab]
		for i := 0; i < len(re.Rune); i += 2 {
			for r := re.Rune[i]; r <= re.Rune[i+1]; r++ {
				if !plain(r) || len(sequences) == maxClassSize {
					return nil, false
				}
				sequences = append(sequences, []piece{{op: syntax.OpLiteral, text: string(r)}})
			}
		}
		return sequences, true
	case syntax.OpAlternate:
		total := 0
		for _, sub := range re.Sub {
			more, ok := expand(sub)
			if total += size(more); !ok || total > maxPieces {
				return nil, false
			}
			sequences = append(sequences, more...)
		}
		return sequences, true
	case syntax.OpConcat:
		return product(re.Sub)
	}
	return nil, false
}

func product(factors []*syntax.Regexp) ([][]piece, bool) {
	heads := [][]piece{nil}
	for _, factor := range factors {
		tails, ok := expand(factor)
		if !ok || size(heads)*len(tails)+size(tails)*len(heads) > maxPieces {
			return nil, false
		}
		var joined [][]piece
		for _, head := range heads {
			for _, tail := range tails {
				joined = append(joined, slices.Concat(head, tail))
			}
		}
		heads = joined
	}
	return heads, true
}

func size(sequences [][]piece) int {
	n := len(sequences)
	for _, s := range sequences {
		n += len(s)
	}
	return n
}

// plain is false for the runes that a byte search would get wrong: U+FFFD matches any invalid byte.
func plain(r rune) bool { return r != utf8.RuneError && utf8.ValidRune(r) }

func literal(re *syntax.Regexp) (string, bool) {
	if re.Flags&syntax.FoldCase != 0 || slices.ContainsFunc(re.Rune, func(r rune) bool { return !plain(r) }) {
		return "", false
	}
	return string(re.Rune), true
}

// A glob matches text that has a prefix, a suffix, and some substrings in order between them.
type glob struct {
	prefix, suffix string
	inner          []needle
	whole          bool // the text is the prefix and no more
	oneLine        bool // some `.*` must cover the text between two fixed points
}

func newGlob(sequence []piece) (g glob, ok bool) {
	begins := len(sequence) > 0 && sequence[0].op == syntax.OpBeginText
	if begins {
		sequence = sequence[1:]
	}
	ends := len(sequence) > 0 && sequence[len(sequence)-1].op == syntax.OpEndText
	if ends {
		sequence = sequence[:len(sequence)-1]
	}
	// A `.*` at a free end may match nothing.
	for !begins && len(sequence) > 0 && sequence[0].op == syntax.OpStar {
		sequence = sequence[1:]
	}
	for !ends && len(sequence) > 0 && sequence[len(sequence)-1].op == syntax.OpStar {
		sequence = sequence[:len(sequence)-1]
	}
	parts := []string{""}
	for _, p := range sequence {
		switch p.op {
		case syntax.OpLiteral:
			parts[len(parts)-1] += p.text
		case syntax.OpStar:
			parts = append(parts, "")
		default:
			return g, false
		}
	}
	g.oneLine = len(parts) > 1
	g.whole = begins && ends && len(parts) == 1
	if begins {
		g.prefix, parts = parts[0], parts[1:]
	}
	if ends && !g.whole {
		g.suffix, parts = parts[len(parts)-1], parts[:len(parts)-1]
	}
	for _, part := range parts {
		if part != "" {
			g.inner = append(g.inner, newNeedle(part))
		}
	}
	return g, true
}

// absorb makes g match what other does too, if each is one substring and one search finds both.
func (g *glob) absorb(other glob) bool {
	substring := func(g *glob) bool { return g.prefix == "" && g.suffix == "" && len(g.inner) == 1 }
	return substring(g) && substring(&other) && g.inner[0].absorb(other.inner[0])
}

func (g *glob) match(s string) (ok bool) {
	if g.prefix != "" {
		if s, ok = strings.CutPrefix(s, g.prefix); !ok {
			return false
		}
	}
	if g.suffix != "" {
		if s, ok = strings.CutSuffix(s, g.suffix); !ok {
			return false
		}
	}
	for i := range g.inner {
		if s, ok = g.inner[i].after(s); !ok {
			return false
		}
	}
	return true
}
