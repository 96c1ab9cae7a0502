// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// titleRotation is the Rotation for the labels of a seat that has run: nothing shows that a title has changed.
const titleRotation = 4

// seat is what is kept for a process that is reported singly.
type seat struct {
	last     Row             // Has is empty until it has been reported
	switches source.Switches // the last reading, which falls when a thread exits
	clock    uint64          // of the process when its labels were read
	measured uint64          // the same, when its values were read
	replaced bool            // the labels are those of another program
	outdated bool            // a label could not be read, or an exec may have changed it
	titled   bool            // its command line is one string of several words, as a title is
}

// chooseSeats gives out the seats, and ends the series of those who lost theirs.
func (c *Census) chooseSeats() {
	places := c.policy.MaxProcesses
	listed, open := c.newContest(places), c.newContest(places)
	for i, p := range c.table {
		if !p.counts() || (p.seat == nil && c.young(p) && !p.always()) {
			continue
		}
		race := &open
		if p.always() {
			race = &listed
			c.report.AlwaysUnseated++
		}
		race.enter(i, float64(p.score), float64(p.memory.Resident), p.seat != nil)
	}
	winners := listed.winners(places)
	c.report.AlwaysUnseated -= len(winners)
	winners = append(winners, open.winners(places-len(winners))...)
	slices.Sort(winners)

	for _, i := range winners {
		c.table[i].flags.Put(chosen, true)
	}
	for _, p := range c.seats {
		if !p.flags.Has(chosen) {
			c.report.end(&p.seat.last, p.seat.last.Has)
			p.seat = nil
		}
	}
	clear(c.seats)
	c.seats = c.seats[:0]
	for _, i := range winners {
		p := c.table[i]
		p.flags.Put(chosen, false)
		if p.seat == nil {
			p.seat = &seat{replaced: true}
			if c.scrapes > 0 {
				c.report.SeatChanges++
			}
		}
		c.seats = append(c.seats, p)
	}
	c.report.Seated = len(c.seats)
}

// reportSeats is the full read of the seated. It takes the gain of those whose series go on.
func (c *Census) reportSeats() {
	for _, p := range c.seats {
		last := &p.seat.last
		row := Row{Resource: c.resourceOf(p), Start: last.Start}
		var gain *source.Counters
		if last.Has != 0 && row.Resource == last.Resource {
			gain = &p.gain
		} else {
			c.report.end(last, last.Has)
			last.Has = 0
			if last.Start.IsZero() {
				row.Start = c.started(p)
			}
		}
		c.measure(p, &row)
		c.derive(&row, gain)
		if gain != nil {
			*gain = source.Counters{}
		}
		c.report.end(last, last.Has&^row.Has)
		*last = row
		c.report.Rows = append(c.report.Rows, row)
	}
}

func (c *Census) resourceOf(p *process) Resource {
	s, r := p.seat, p.seat.last.Resource
	if s.replaced {
		r = Resource{PID: p.pid}
	}
	ran := p.clock == 0 || p.clock != s.clock
	due := s.outdated || c.turn(p, Rotation) || (ran && c.turn(p, titleRotation))
	if s.replaced || (due && !p.flags.Has(exiting)) {
		s.outdated, s.replaced, s.clock = !c.describe(p, &r), false, p.clock
	}
	if c.policy.Labels.Has(Name) {
		r.set(Name, p.name)
	}
	if c.policy.Labels.Has(Parent) {
		r.Has.Put(Parent, true)
		r.Parent = p.parent
	}
	return r
}

// measure leaves out what it cannot read. It does not read stat again: the totals rest on the scan's reading.
func (c *Census) measure(p *process, row *Row) {
	wanted, s := c.policy.Values, p.seat
	row.Has = SetOf(CPU, Memory, Faults, Threads, Uptime)
	row.Counters, row.Memory, row.Threads, row.Uptime = p.total, p.memory, uint64(p.threads), c.age(p)
	row.IO, row.Switches = s.last.IO, s.last.Switches
	// These two move only when the process runs.
	if p.clock != 0 && p.clock == s.measured {
		kept := s.last.Has & SetOf(IO, Switches)
		row.Has, wanted = row.Has|kept, wanted&^kept
	}
	s.measured = p.clock

	if wanted.Has(Memory) || wanted.Has(MemoryPercent) {
		if memory, err := c.source.Memory(p.pid); c.succeeded(p, "statm", err) {
			row.Memory = memory
		}
	}
	if wanted.Has(IO) {
		if io, err := c.source.IO(p.pid); c.succeeded(p, "io", err) {
			row.Has.Put(IO, true)
			rise(&row.IO.ReadBytes, io.ReadBytes)
			rise(&row.IO.WriteBytes, io.WriteBytes)
			rise(&row.IO.Reads, io.Reads)
			rise(&row.IO.Writes, io.Writes)
		}
	}
	if wanted.Has(Switches) {
		if switches, err := c.source.Switches(p.pid); c.succeeded(p, "status", err) {
			row.Has.Put(Switches, true)
			row.Switches.Voluntary += rise(&s.switches.Voluntary, switches.Voluntary)
			row.Switches.Involuntary += rise(&s.switches.Involuntary, switches.Involuntary)
			s.switches = switches
		}
	}
	var err error
	if wanted.Has(Descriptors) {
		row.Descriptors, err = c.source.Descriptors(p.pid)
		row.Has.Put(Descriptors, c.succeeded(p, "fd", err))
	}
	if wanted.Has(Signals) {
		row.Signals, err = c.source.Signals(p.pid)
		row.Has.Put(Signals, c.succeeded(p, "status", err))
	}
}
