// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package budget

import (
	"cmp"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// Levels counts the present processes of all hosts that are not silent. Telemetry shows it.
type Levels struct {
	ByRing [ringstore.Rings]int64
	// ByCause and SpilledByCause are indexed by Budgets.Cause.
	ByCause, SpilledByCause []int64
	Suspects                int64
}

// Levels returns a copy of the levels.
func (b *Budgets) Levels() Levels {
	levels := b.levels
	levels.ByCause = slices.Clone(levels.ByCause)
	levels.SpilledByCause = slices.Clone(levels.SpilledByCause)
	return levels
}

// occupancy counts the processes of one pool. Waiters want this very ring, and
// are in line for it. Those that would only spill into it are not counted.
type occupancy struct {
	held, waiting int
	// byRank is sorted, best first, and has only the ranks in use.
	byRank []rankCount
}

type rankCount struct {
	rank, holders, waiters int32
}

// replace counts a process by its new claim in place of its old one, and returns the new one.
// Every change of a claim ends here, so each count is always the sum over the current claims.
func (l *Ledger) replace(old, next Claim) Claim {
	l.count(old, -1)
	l.count(next, +1)
	return next
}

func (l *Ledger) count(c Claim, n int32) {
	if !c.Present {
		return
	}
	rank := l.budgets.Rank(c.Wish)
	l.rings[c.Ring].add(rankCount{rank: rank, holders: n})
	if c.waits() {
		l.rings[c.Want].add(rankCount{rank: rank, waiters: n})
	}
	if l.budgets.holdsRulePlace(c) {
		l.rulePool(c.Rule).held += int(n)
	}
	if !l.silent {
		l.budgets.countLevels(c, int64(n))
	}
}

func (b *Budgets) countLevels(c Claim, n int64) {
	cause := b.Cause(c.Wish)
	b.levels.ByRing[c.Ring] += n
	b.levels.ByCause[cause] += n
	if c.Spilled() {
		b.levels.SpilledByCause[cause] += n
	}
	if c.Suspect {
		b.levels.Suspects += n
	}
}

func (o *occupancy) add(change rankCount) {
	o.held += int(change.holders)
	o.waiting += int(change.waiters)
	i, found := slices.BinarySearchFunc(o.byRank, change.rank, func(r rankCount, rank int32) int { return cmp.Compare(r.rank, rank) })
	if !found {
		o.byRank = slices.Insert(o.byRank, i, rankCount{rank: change.rank})
	}
	r := &o.byRank[i]
	r.holders += change.holders
	r.waiters += change.waiters
	if r.holders == 0 && r.waiters == 0 {
		o.byRank = slices.Delete(o.byRank, i, i+1)
	}
}

// before counts who comes before a rank: the holders that it cannot displace, and the waiters that outrank it.
func (o *occupancy) before(rank int32) (holders, waiters int) {
	for _, r := range o.byRank {
		if r.rank <= rank {
			holders += int(r.holders)
		}
		if r.rank < rank {
			waiters += int(r.waiters)
		}
	}
	return holders, waiters
}

// SetSuspect changes whether a process is counted as a suspected leak.
func (l *Ledger) SetSuspect(old Claim, suspect bool) Claim {
	next := old
	next.Suspect = suspect
	return l.replace(old, next)
}

// Silent reports whether the host is left out of the levels.
func (l *Ledger) Silent() bool { return l.silent }

// SetSilent leaves the host out of the levels, or takes it in again. Its
// processes keep their places. present must be the claims of all that have one.
func (l *Ledger) SetSilent(silent bool, present []Claim) {
	if silent == l.silent {
		return
	}
	l.silent = silent
	n := int64(+1)
	if silent {
		n = -1
	}
	for _, c := range present {
		l.budgets.countLevels(c, n)
	}
}
