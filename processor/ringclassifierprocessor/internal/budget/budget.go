// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package budget decides which ring has room for a process, and keeps the counts of who is where.
//
// Each host has a Ledger, with a pool of places for each ring and for each rule that has a budget.
// Each process has a Claim. A method of Ledger takes the claim that a process has, and returns the
// one that the caller must keep in its stead. ledger.go decides, counters.go holds the only code
// that changes a count, and pool.go remembers when places came free.
package budget

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const (
	// Overflow is the last ring. It has no budget.
	Overflow = ringstore.Rings - 1
	// NoRule is the rule of a process that matches none.
	NoRule = -1
)

// Budgets holds what the ledgers of all hosts share.
type Budgets struct {
	rings  [ringstore.Rings]int
	rules  []int
	levels Levels
}

// New takes the most processes of a host for each ring and for each rule. Zero means no bound.
func New(rings [ringstore.Rings]int, rules []int) *Budgets {
	b := &Budgets{rings: rings, rules: rules}
	causes := len(rules) + int(ringstore.ReasonRule)
	b.levels.ByCause = make([]int64, causes)
	b.levels.SpilledByCause = make([]int64, causes)
	return b
}

// Wish is the ring that a process would have without budgets, and why.
type Wish struct {
	// Rule is the index of the rule that it matches, or NoRule.
	Rule   int32
	Want   uint8
	Reason ringstore.Reason
}

// Claim is all that a ledger knows of a process. Only a present one is counted.
type Claim struct {
	Wish
	// Ring is where it has its place, or last had one.
	Ring    uint8
	Present bool
	// OverRule means that its rule's own budget has no room for it.
	OverRule bool
	// Suspect means that it is counted as a suspected leak.
	Suspect bool
}

// Spilled reports whether the process is in a later ring than it wants.
func (c Claim) Spilled() bool { return c.Ring > c.Want }

// waits reports whether the process is in line for a place in the ring that it wants.
func (c Claim) waits() bool { return c.Present && c.Spilled() && !c.OverRule }

// firstOpenRing is the best ring that the process may have.
func (c Claim) firstOpenRing() uint8 {
	if c.OverRule {
		return c.Want + 1
	}
	return c.Want
}

// Ranks is the number of values that Rank can return.
func (b *Budgets) Ranks() int { return len(b.rules) + ringstore.Rings + 1 }

// Rank orders the wishes for a place; lower is better. Rules come in their order,
// then leaks, then usage from heavy to idle, then processes of unknown workloads.
func (b *Budgets) Rank(w Wish) int32 {
	afterRules := int32(len(b.rules))
	switch w.Reason {
	case ringstore.ReasonRule:
		return w.Rule
	case ringstore.ReasonLeak:
		return afterRules
	case ringstore.ReasonNew:
		return afterRules + ringstore.Rings
	}
	return afterRules + int32(w.Want)
}

// Cause numbers what chose a ring: first the rules, then the other reasons.
func (b *Budgets) Cause(w Wish) int {
	if w.Reason == ringstore.ReasonRule {
		return int(w.Rule)
	}
	return len(b.rules) + int(w.Reason)
}

func (b *Budgets) ruleHasBudget(rule int32) bool {
	return rule != NoRule && b.rules[rule] != 0
}

func (b *Budgets) holdsRulePlace(c Claim) bool {
	return c.Present && !c.OverRule && b.ruleHasBudget(c.Rule)
}
