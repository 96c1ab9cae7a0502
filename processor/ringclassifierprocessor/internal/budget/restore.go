// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package budget

// Restore gives a process that is not present the place that it had before a restart.
// It stays absent if the budgets have been lowered and no longer have room for it.
func (l *Ledger) Restore(old Claim, at int64) Claim {
	if !l.rings[old.Ring].take(0, at) {
		return old
	}
	next := old
	if !l.budgets.ruleHasBudget(old.Rule) {
		next.OverRule = false
	} else if !old.OverRule {
		// One that was over its rule's budget stays so, or it could take the place of one that was within it.
		next.OverRule = !l.rulePool(old.Rule).take(0, at)
	}
	next.Present = !next.OverRule || next.Spilled()
	return l.replace(old, next)
}

// Vacancies collects the places that stored processes had given up, so that after a
// restart a late sender still does not get them for a time when they were held.
type Vacancies struct {
	byPool map[*pool][]Moment
}

// AddRing notes that a place in a ring was held until some moment.
func (v *Vacancies) AddRing(l *Ledger, ring uint8, until Moment) {
	v.add(&l.rings[ring], until)
}

// AddAbsent notes that an absent process held the places of its claim until some moment.
func (v *Vacancies) AddAbsent(l *Ledger, c Claim, until Moment) {
	v.AddRing(l, c.Ring, until)
	if !c.OverRule && l.budgets.ruleHasBudget(c.Rule) {
		v.add(l.rulePool(c.Rule), until)
	}
}

func (v *Vacancies) add(p *pool, until Moment) {
	if p.size == 0 {
		return
	}
	if v.byPool == nil {
		v.byPool = map[*pool][]Moment{}
	}
	v.byPool[p] = append(v.byPool[p], until)
}

// Apply hands the vacancies to their ledgers. It calls pause after each pool, when the ledgers are fit for use.
func (v *Vacancies) Apply(pause func()) {
	for pool, stored := range v.byPool {
		pool.restore(stored)
		pause()
	}
}
