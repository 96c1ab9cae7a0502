// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	// maxAncestors ends a walk through parents that were read at different times, and may form a loop.
	maxAncestors = 512
	// maxDebtAge is how many scrapes a debt waits for an ancestor that cannot be read.
	maxDebtAge = 64
)

// ledger finds the CPU of exited processes. When a process is reaped, all its
// time appears in its reaper's count of children: that is a credit. The part
// that scrapes had seen already is a debt. Credit less debt is new.
type ledger struct {
	credits map[int32][]credit // of this scrape, by PID, which two processes may have had in it
	buried  map[int32]*process // in this scrape
	exited  map[int32]bool     // buried or a zombie: its children have a new parent
	former  map[*process]int32 // the parent that an orphan had when this scrape began
	debts   []*debt
}

type credit struct {
	holder *process
	left   source.CPU
}

type debt struct {
	owed source.CPU
	// line is the ancestors that may pay, nearest first. It goes on at the PID next, unless that is 0.
	line    []*process
	next    int32
	age     int32
	noticed uint64 // see Census.looks
}

func (l *ledger) credit(p *process, amount source.CPU) {
	if amount == (source.CPU{}) {
		return
	}
	if l.credits == nil {
		l.credits = map[int32][]credit{}
	}
	l.credits[p.pid] = append(l.credits[p.pid], credit{holder: p, left: amount})
}

func (l *ledger) noteExit(pid int32) {
	if l.exited == nil {
		l.exited, l.buried = map[int32]bool{}, map[int32]*process{}
	}
	l.exited[pid] = true
}

func (l *ledger) noteAdoption(p *process) {
	if l.former == nil {
		l.former = map[*process]int32{}
	}
	if _, ok := l.former[p]; !ok {
		l.former[p] = p.parent
	}
}

// bury books a process that has been reaped.
func (c *Census) bury(p *process) {
	if p.flags.Has(gone) {
		return
	}
	l := &c.ledger
	l.noteExit(p.pid)
	if p.flags.Put(gone, true); !p.flags.Has(known) {
		return
	}
	if l.buried[p.pid] == nil {
		l.buried[p.pid] = p
	}
	// Its gain in this scrape will reach no series, so that much of the credit is new.
	owed := source.CPU{
		User:   p.total.User - p.gain.User + p.children.User,
		System: p.total.System - p.gain.System + p.children.System,
	}
	if owed != (source.CPU{}) {
		l.debts = append(l.debts, &debt{next: p.parent, noticed: c.looks, owed: owed})
	}
}

// recheck makes the readings of relatives agree, since they were taken at
// different moments, and after a timeout in different scrapes. Each kind of
// check is made once for a process, which ends the loop.
func (c *Census) recheck() {
	l := &c.ledger
	for again := c.report.TimedOut || len(l.exited)+len(l.credits)+len(l.debts) > 0; again; {
		again = false
		for i, p := range c.table {
			if p.flags.Has(known) && !p.flags.Has(gone) && c.recheckChild(i, p) {
				again = true
			}
		}
		for i := 0; i < len(l.debts); i++ { // A look may add debts.
			again = c.trace(l.debts[i]) || again
		}
	}
}

// trace finds the ancestors of a debt, and looks at those that may have been paid since. It tells whether it looked.
func (c *Census) trace(d *debt) (looked bool) {
	for _, p := range d.line {
		looked = (!p.flags.Has(gone) && c.consult(p.pid, d.noticed)) || looked
	}
	for d.next != 0 && len(d.line) < maxAncestors {
		looked = (c.ledger.buried[d.next] == nil && c.consult(d.next, d.noticed)) || looked
		p := c.ancestor(d.next)
		if p == nil {
			break
		}
		d.line, d.next = append(d.line, p), p.parent
		// An adoption skips ancestors, and one of those may hold the credit.
		if former, ok := c.ledger.former[p]; ok && c.ancestor(former) != nil {
			d.next = former
		}
	}
	return looked
}

// recheckChild tells whether it learnt anything.
func (c *Census) recheckChild(i int, p *process) bool {
	l := &c.ledger
	// An orphan gets a new parent without running.
	if l.exited[p.parent] && !p.flags.Has(reread) {
		p.flags.Put(reread, true)
		c.read(i, c.source.Clock(p.pid))
		return true
	}
	// One that cannot be read passes to its grandparent, which keeps its line of ancestors whole.
	if parent := l.buried[p.parent]; parent != nil && p.flags.Has(failed) {
		l.noteAdoption(p)
		for n := 0; parent != nil && n < maxAncestors; parent, n = l.buried[p.parent], n+1 {
			p.parent = parent.parent
		}
	}
	// If it was reaped between our look at it and our look at its parent, that credit holds its whole life.
	if credits := l.credits[p.parent]; len(credits) > 0 && !p.flags.Has(probed) && p.looked < credits[len(credits)-1].holder.looked {
		if p.flags.Put(probed, true); !c.source.Exists(p.pid) {
			c.bury(p)
			return true
		}
	}
	// A parent that has never been read would break the line of ancestors.
	return c.report.TimedOut && c.consult(p.parent, 0)
}

// consult looks at a process if the last look was no later than since.
func (c *Census) consult(pid int32, since uint64) bool {
	i, ok := c.search(pid)
	if !ok || c.table[i].looked > since || c.table[i].flags&(1<<consulted|1<<gone) != 0 {
		return false
	}
	c.table[i].flags.Put(consulted, true)
	c.look(i)
	return true
}

// settle pays the debts, and returns the CPU that no scrape has seen.
func (c *Census) settle() source.CPU {
	l := &c.ledger
	var carried []*debt
	// A debt whose credit may be out of sight pays last, or it would take the credit of another.
	for _, doubtful := range []bool{false, true} {
		for _, d := range l.debts {
			if (d.waits() || l.exited[d.next]) == doubtful && c.pay(d) && d.age < maxDebtAge {
				carried = append(carried, d)
			}
		}
	}
	for _, d := range carried {
		d.age++
	}
	var unseen source.CPU
	for _, credits := range l.credits {
		for _, cr := range credits {
			// Nobody saw the names of these children. Under include, they go with their parent.
			if !cr.holder.flags.Has(outside) {
				unseen.User += cr.left.User
				unseen.System += cr.left.System
			}
		}
	}
	*l = ledger{debts: carried}
	return unseen
}

// pay takes a debt from the credits of the ancestors, nearest first: an orphan
// is reaped by one of them, and nothing tells which. It returns whether the
// rest is worth carrying, as it is until each has been looked at since the exit.
func (c *Census) pay(d *debt) (carry bool) {
	if len(d.line) > 0 && d.age == 0 && d.line[0].flags.Has(discards) && !d.line[0].flags.Has(gone) {
		return false
	}
	for _, p := range d.line {
		credits := c.ledger.credits[p.pid]
		for i := range credits {
			if credits[i].holder == p {
				d.take(&credits[i])
			}
		}
	}
	// An ancestor exited before it could be read, so nothing tells where the line goes on.
	if c.ledger.exited[d.next] {
		for _, credits := range c.ledger.credits {
			for i := range credits {
				d.take(&credits[i])
			}
		}
	}
	return d.owed != (source.CPU{}) && (d.age == 0 || d.waits())
}

// waits tells whether some ancestor has not been read since the exit.
func (d *debt) waits() bool {
	return slices.ContainsFunc(d.line, func(p *process) bool { return !p.flags.Has(gone) && p.looked <= d.noticed })
}

// ancestor prefers a buried process to a new one with its PID.
func (c *Census) ancestor(pid int32) *process {
	if p := c.ledger.buried[pid]; p != nil {
		return p
	}
	if i, ok := c.search(pid); ok && pid != 0 && c.table[i].flags.Has(known) {
		return c.table[i]
	}
	return nil
}

func (d *debt) take(from *credit) {
	offset(&d.owed.User, &from.left.User)
	offset(&d.owed.System, &from.left.System)
}

func offset(a, b *uint64) {
	common := min(*a, *b)
	*a -= common
	*b -= common
}
