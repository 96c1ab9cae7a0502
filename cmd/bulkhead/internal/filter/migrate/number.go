// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import "regexp/syntax"

// endOfText is what package syntax takes for the rune before a text, and after it.
const endOfText = -1

// A numberState is how far the spelling of a number such as -12.5 has got.
type numberState int

const (
	atStart numberState = iota
	afterSign
	inWhole
	afterPoint
	inFraction
)

// lastRune gives a rune that a number may end in, in each state. To a pattern's anchors all digits are alike.
var lastRune = [...]rune{atStart: endOfText, afterSign: '-', inWhole: '0', afterPoint: '.', inFraction: '0'}

// next returns the state after r, and is false if a number cannot go on that way.
func (s numberState) next(r rune) (numberState, bool) {
	switch r {
	case '-':
		return afterSign, s == atStart
	case '.':
		return afterPoint, s == inWhole
	case endOfText:
		return s, s == inWhole || s == inFraction
	}
	if s >= afterPoint {
		return inFraction, true
	}
	return inWhole, true
}

// matchesNumber reports whether the pattern has a match in some decimal number. It runs the
// pattern's program on all numbers at once, and visits each instruction once in each state.
func matchesNumber(re *syntax.Regexp) bool {
	program, _ := syntax.Compile(re.Simplify()) // It never fails.
	// A thread is about to run an instruction, and knows the next rune of the number.
	type thread struct {
		pc    uint32
		state numberState
		next  rune
	}
	var queue []thread
	seen := map[thread]bool{}
	add := func(pc uint32, state numberState, runes ...rune) {
		for _, r := range runes {
			t := thread{pc, state, r}
			if _, ok := state.next(r); ok && !seen[t] {
				seen[t] = true
				queue = append(queue, t)
			}
		}
	}
	anyRune := append([]rune("0123456789.-"), endOfText)
	for state := range inFraction + 1 { // A match may start anywhere.
		add(uint32(program.Start), state, anyRune...)
	}
	for len(queue) > 0 {
		t := queue[0]
		queue = queue[1:]
		switch inst := &program.Inst[t.pc]; inst.Op {
		case syntax.InstMatch:
			return true
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			add(inst.Out, t.state, t.next)
			add(inst.Arg, t.state, t.next)
		case syntax.InstCapture, syntax.InstNop:
			add(inst.Out, t.state, t.next)
		case syntax.InstEmptyWidth:
			if inst.MatchEmptyWidth(lastRune[t.state], t.next) {
				add(inst.Out, t.state, t.next)
			}
		default:
			if t.next != endOfText && inst.MatchRune(t.next) {
				state, _ := t.state.next(t.next)
				add(inst.Out, state, anyRune...)
			}
		}
	}
	return false
}
