// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// maxDeductionAge is how many scrapes a deduction waits for an ancestor that cannot be read.
const maxDeductionAge = 64

// exits finds the CPU time that processes used after their last read, or without ever being read.
//
// When a process is reaped, the kernel adds the time of its whole life to the child time of the
// process that reaped it. Scrapes have reported a part of that already, and this part must be
// deducted. What is left of the child time is new. For example, if a scrape saw a job at 5 s and
// its shell's child time then rises by 7 s, the deduction is 5 s and the unseen CPU is 2 s.
//
// Only the deductions are kept from one scrape to the next.
type exits struct {
	childTimes   map[int32][]childTime // by PID; two processes may have had one PID during a scrape
	reaped       map[int32]*process
	exited       map[int32]bool     // reaped or a zombie; either way, its children have a new parent
	formerParent map[*process]int32 // the parent that an orphan had when the scrape began
	deductions   []*deduction
}

// childTime is an increase in the time of the children that a process has reaped.
type childTime struct {
	reaper *process
	left   source.CPU // what has not been deducted
}

// deduction is the time of a reaped process that scrapes have accounted for already.
type deduction struct {
	left source.CPU // what has not been found in any child time yet
	// ancestors are the processes that may have reaped it, nearest first.
	ancestors []*process
	// nextAncestor is the PID at which ancestors goes on. It is 0 when they are complete.
	nextAncestor int32
	age          int32  // in scrapes
	noticedAt    uint64 // the value of Census.visits when we noticed that the process was reaped
}

func (e *exits) noteChildTime(p *process, increase source.CPU) {
	if increase == (source.CPU{}) {
		return
	}
	if e.childTimes == nil {
		e.childTimes = map[int32][]childTime{}
	}
	e.childTimes[p.pid] = append(e.childTimes[p.pid], childTime{reaper: p, left: increase})
}

func (e *exits) noteExit(pid int32) {
	if e.exited == nil {
		e.exited = map[int32]bool{}
		e.reaped = map[int32]*process{}
	}
	e.exited[pid] = true
}

// noteAdoption must be called before the parent of p is changed.
func (e *exits) noteAdoption(p *process) {
	if e.formerParent == nil {
		e.formerParent = map[*process]int32{}
	}
	if _, ok := e.formerParent[p]; !ok {
		e.formerParent[p] = p.parent
	}
}

// markReaped records that a process no longer exists, and makes a deduction of its time.
func (c *Census) markReaped(p *process) {
	if p.flags.Has(reaped) {
		return
	}
	e := &c.exits
	e.noteExit(p.pid)
	p.flags.Put(reaped, true)
	if !p.flags.Has(hasStat) {
		return
	}
	if e.reaped[p.pid] == nil {
		e.reaped[p.pid] = p
	}
	// Its unreported time will reach no series now. That part is not deducted, and so it counts as unseen.
	accounted := source.CPU{
		User:   p.total.User - p.unreported.User + p.children.User,
		System: p.total.System - p.unreported.System + p.children.System,
	}
	if accounted != (source.CPU{}) {
		e.deductions = append(e.deductions, &deduction{left: accounted, nextAncestor: p.parent, noticedAt: c.visits})
	}
}

// unseenCPU applies the deductions, and returns the child time that is left. It ends the scrape for c.exits.
func (c *Census) unseenCPU() source.CPU {
	e := &c.exits
	// Some deductions may belong to child time that we have not seen. They are applied
	// last, or they would use up the child time that belongs to another deduction.
	var certain, doubtful []*deduction
	for _, d := range e.deductions {
		if d.hasUnvisitedAncestor() || e.exited[d.nextAncestor] {
			doubtful = append(doubtful, d)
		} else {
			certain = append(certain, d)
		}
	}
	var carried []*deduction
	for _, d := range slices.Concat(certain, doubtful) {
		if d.discarded() {
			continue
		}
		e.apply(d)
		if d.worthCarrying() {
			d.age++
			carried = append(carried, d)
		}
	}

	var unseen source.CPU
	for _, times := range e.childTimes {
		for _, t := range times {
			// We never saw the names of these children, so include is applied to their reaper.
			if !t.reaper.flags.Has(notIncluded) {
				unseen.User += t.left.User
				unseen.System += t.left.System
			}
		}
	}
	*e = exits{deductions: carried}
	return unseen
}

// apply subtracts a deduction from the child times of the ancestors, nearest first.
// An orphan may have been reaped by any of its ancestors, and nothing tells us by which.
func (e *exits) apply(d *deduction) {
	for _, p := range d.ancestors {
		times := e.childTimes[p.pid]
		for i := range times {
			if times[i].reaper == p {
				d.subtractFrom(&times[i])
			}
		}
	}
	// If an ancestor exited before it could be read, those above it are unknown, and any process may be the reaper.
	if e.exited[d.nextAncestor] {
		for _, times := range e.childTimes {
			for i := range times {
				d.subtractFrom(&times[i])
			}
		}
	}
}

// discarded tells whether the parent ignores SIGCHLD. The kernel then adds the time of the process to no child time.
func (d *deduction) discarded() bool {
	if d.age > 0 || len(d.ancestors) == 0 {
		return false
	}
	parent := d.ancestors[0]
	return parent.flags.Has(discardsChildren) && !parent.flags.Has(reaped)
}

// worthCarrying tells whether the rest of a deduction may still show in the child time of a later scrape.
// It always gets one more scrape, and after that it waits only for an ancestor that has not been visited.
func (d *deduction) worthCarrying() bool {
	if d.left == (source.CPU{}) || d.age >= maxDeductionAge {
		return false
	}
	return d.age == 0 || d.hasUnvisitedAncestor()
}

// hasUnvisitedAncestor tells whether some live ancestor has not been visited since the process was reaped.
func (d *deduction) hasUnvisitedAncestor() bool {
	return slices.ContainsFunc(d.ancestors, func(p *process) bool { return !p.flags.Has(reaped) && p.lastVisit <= d.noticedAt })
}

func (d *deduction) subtractFrom(t *childTime) {
	cancelOut(&d.left.User, &t.left.User)
	cancelOut(&d.left.System, &t.left.System)
}

// cancelOut subtracts the smaller of two numbers from both.
func cancelOut(a, b *uint64) {
	common := min(*a, *b)
	*a -= common
	*b -= common
}
