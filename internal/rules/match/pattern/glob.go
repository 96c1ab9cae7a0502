// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package pattern

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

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
	oneLine        bool // it has a `.*` that must cover some text, and `.` does not match a newline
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
	// A `.*` at an end without an anchor changes nothing, because it may match the empty string.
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
		g.prefix = parts[0]
		parts = parts[1:]
	}
	if ends && !g.whole {
		g.suffix = parts[len(parts)-1]
		parts = parts[:len(parts)-1]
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
		s, ok = strings.CutPrefix(s, g.prefix)
		if !ok {
			return false
		}
	}
	if g.suffix != "" {
		s, ok = strings.CutSuffix(s, g.suffix)
		if !ok {
			return false
		}
	}
	for i := range g.inner {
		s, ok = g.inner[i].after(s)
		if !ok {
			return false
		}
	}
	return true
}
