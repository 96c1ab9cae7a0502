// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import "github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"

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
	debts   []debt
}

type credit struct {
	holder *process
	left   source.CPU
}

type debt struct {
	ancestor int32 // the nearest one that may pay
	age      int32
	noticed  uint64 // see Census.looks
	owed     source.CPU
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

// bury books a process that has been reaped.
func (c *Census) bury(p *process) {
	if p.flags.Has(gone) {
		return
	}
	if p.flags.Put(gone, true); !p.flags.Has(known) {
		return
	}
	l := &c.ledger
	if l.buried == nil {
		l.buried = map[int32]*process{}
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
		l.debts = append(l.debts, debt{ancestor: p.parent, noticed: c.looks, owed: owed})
	}
}

// recheck catches up with two things that happen to a process while it is not
// being read. It gets a new parent when the old one exits. And it may have been
// reaped between our look at it and our look at its parent, whose credit would
// then count its whole life a second time.
func (c *Census) recheck() {
	l := &c.ledger
	for again := len(l.buried)+len(l.credits) > 0; again; {
		again = false
		for i, p := range c.table {
			if !p.flags.Has(known) || p.flags.Has(gone) {
				continue
			}
			if !p.flags.Has(reread) && l.buried[p.parent] != nil {
				p.flags.Put(reread, true)
				c.read(i, c.source.Clock(p.pid))
				again = true
			} else if credits := l.credits[p.parent]; len(credits) > 0 && !p.flags.Has(probed) && p.looked < credits[len(credits)-1].holder.looked {
				if p.flags.Put(probed, true); !c.source.Exists(p.pid) {
					c.bury(p)
					again = true
				}
			}
		}
	}
}

// settle pays the debts, and returns the CPU that no scrape has seen.
func (c *Census) settle() source.CPU {
	l := &c.ledger
	var carried []debt
	for _, d := range l.debts {
		if c.pay(&d) && d.age < maxDebtAge {
			d.age++
			carried = append(carried, d)
		}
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
	p := c.ancestor(d.ancestor)
	if p != nil && d.age == 0 && p.flags.Has(discards) && !p.flags.Has(gone) {
		return false
	}
	anchored := false
	for n := 0; p != nil && n < maxAncestors; p, n = c.ancestor(p.parent), n+1 {
		credits := c.ledger.credits[p.pid]
		for i := range credits {
			if credits[i].holder == p {
				offset(&d.owed.User, &credits[i].left.User)
				offset(&d.owed.System, &credits[i].left.System)
			}
		}
		if d.owed == (source.CPU{}) {
			return false
		}
		if !p.flags.Has(gone) {
			if !anchored {
				d.ancestor, anchored = p.pid, true
			}
			carry = carry || d.age == 0 || p.looked <= d.noticed
		}
	}
	return carry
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

func offset(a, b *uint64) {
	common := min(*a, *b)
	*a -= common
	*b -= common
}
