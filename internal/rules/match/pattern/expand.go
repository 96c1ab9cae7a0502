// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package pattern

import (
	"regexp/syntax"
	"slices"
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

// Expansion is the size of an expression with its alternatives multiplied out.
// That of `^web-[0-9][0-9]$` has 100 alternatives and 600 bytes.
type Expansion struct {
	Alternatives int
	// Bytes is the literal text of all the alternatives together.
	Bytes  int
	pieces int
}

// measure returns the size of what expand would return, without building it.
// It is false for an expression that is not made of pieces, or has too many.
func measure(re *syntax.Regexp) (size Expansion, ok bool) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return Expansion{Alternatives: 1}, true
	case syntax.OpBeginText, syntax.OpEndText:
		return Expansion{Alternatives: 1, pieces: 1}, true
	case syntax.OpLiteral:
		text, ok := literal(re)
		return Expansion{Alternatives: 1, Bytes: len(text), pieces: 1}, ok
	case syntax.OpStar:
		op := re.Sub[0].Op
		return Expansion{Alternatives: 1, pieces: 1}, op == syntax.OpAnyChar || op == syntax.OpAnyCharNotNL
	case syntax.OpCapture:
		return measure(re.Sub[0])
	case syntax.OpQuest:
		size, ok = measure(re.Sub[0])
		size.Alternatives++
		return size, ok
	case syntax.OpCharClass: // The parser turns a|b into [ab].
		runes, ok := members(re)
		return Expansion{Alternatives: len(runes), Bytes: len(string(runes)), pieces: len(runes)}, ok
	case syntax.OpAlternate:
		return measureAll(re.Sub, Expansion{}, Expansion.plus)
	case syntax.OpConcat:
		return measureAll(re.Sub, Expansion{Alternatives: 1}, Expansion.times)
	}
	return size, false
}

func measureAll(parts []*syntax.Regexp, total Expansion, combine func(a, b Expansion) Expansion) (Expansion, bool) {
	for _, part := range parts {
		size, ok := measure(part)
		total = combine(total, size)
		if !ok || total.Alternatives+total.pieces > maxPieces {
			return total, false
		}
	}
	return total, true
}

func (e Expansion) plus(other Expansion) Expansion {
	return Expansion{Alternatives: e.Alternatives + other.Alternatives, Bytes: e.Bytes + other.Bytes, pieces: e.pieces + other.pieces}
}

// times is the size of each alternative of e followed by each of other.
func (e Expansion) times(other Expansion) Expansion {
	return Expansion{
		Alternatives: e.Alternatives * other.Alternatives,
		Bytes:        e.Bytes*other.Alternatives + other.Bytes*e.Alternatives,
		pieces:       e.pieces*other.Alternatives + other.pieces*e.Alternatives,
	}
}

// members lists a character class, if it is small and a byte search finds each of its runes.
func members(class *syntax.Regexp) (runes []rune, ok bool) {
	for bounds := range slices.Chunk(class.Rune, 2) {
		for r := bounds[0]; r <= bounds[1]; r++ {
			if !plain(r) || len(runes) == maxClassSize {
				return nil, false
			}
			runes = append(runes, r)
		}
	}
	return runes, true
}

// expand multiplies the alternatives out, into sequences of which any one must match.
// It takes only an expression that measure has accepted.
func expand(re *syntax.Regexp) (sequences [][]piece) {
	switch re.Op {
	case syntax.OpEmptyMatch:
		return [][]piece{nil}
	case syntax.OpBeginText, syntax.OpEndText, syntax.OpStar:
		return [][]piece{{{op: re.Op}}}
	case syntax.OpLiteral:
		return [][]piece{{{op: re.Op, text: string(re.Rune)}}}
	case syntax.OpCapture:
		return expand(re.Sub[0])
	case syntax.OpQuest:
		return append(expand(re.Sub[0]), nil)
	case syntax.OpCharClass:
		runes, _ := members(re)
		for _, r := range runes {
			sequences = append(sequences, []piece{{op: syntax.OpLiteral, text: string(r)}})
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			sequences = append(sequences, expand(sub)...)
		}
	case syntax.OpConcat:
		return product(re.Sub)
	}
	return sequences
}

func product(factors []*syntax.Regexp) [][]piece {
	heads := [][]piece{nil}
	for _, factor := range factors {
		tails := expand(factor)
		var joined [][]piece
		for _, head := range heads {
			for _, tail := range tails {
				joined = append(joined, slices.Concat(head, tail))
			}
		}
		heads = joined
	}
	return heads
}
