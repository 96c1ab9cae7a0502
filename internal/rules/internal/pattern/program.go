// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package pattern

import (
	"regexp/syntax"
	"strings"
)

// Package regexp keeps an instruction for each character of an expression. For an anchored
// expression it also gives each instruction its own copy of the bounds of its class.
const (
	instructionBytes = 128
	boundBytes       = 8
)

// ProgramBytes estimates the memory of an expression that package regexp makes much larger than
// its text, which is one with a counted repeat or a Unicode class. It is 0 for any other.
func ProgramBytes(expr string) int {
	if !strings.Contains(expr, "{") && !strings.Contains(expr, `\p`) && !strings.Contains(expr, `\P`) {
		return 0
	}
	tree, err := syntax.Parse(expr, syntax.Perl)
	if err != nil {
		return 0 // It will never be compiled.
	}
	return programBytes(tree)
}

func programBytes(re *syntax.Regexp) int {
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune) * instructionBytes
	case syntax.OpRepeat:
		return max(re.Min, re.Max, 1) * programBytes(re.Sub[0])
	}
	total := instructionBytes + len(re.Rune)*boundBytes
	for _, sub := range re.Sub {
		total += programBytes(sub)
	}
	return total
}
