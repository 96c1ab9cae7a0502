// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"maps"
	"slices"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// rollup is what is kept for a group that is reported. Other groups cost nothing between scrapes.
type rollup struct {
	row      Row
	increase source.Counters // in this scrape
}

// group is the unseated processes that share a key, in one scrape.
type group struct {
	key          groupKey
	cpu, memory  float64
	hasOldMember bool    // some member is at least Policy.MinAge old
	hasLeaver    bool    // a process that is no longer a member still has an increase to report here
	rollup       *rollup // nil if the group is summed in Other
}

const noGroup = -1

// reportRollups sums the processes without a seat, and takes every increase that no seat has taken.
func (c *Census) reportRollups(unseen source.CPU) {
	groups := c.formGroups()
	c.chooseRollups(groups)

	c.other.increase.CPU = unseen
	for _, p := range c.table {
		if p.group != noGroup {
			c.addToRollup(groups[p.group].rollup, p)
		}
		p.unreported = source.Counters{}
	}
	for _, key := range slices.Sorted(maps.Keys(c.rollups)) {
		c.report.InRollups += c.reportRollup(c.rollups[key])
	}
	c.report.InOther = c.reportRollup(&c.other)
}

// formGroups sets process.group, and sums the CPU score and the memory of each group. A process that has
// just got a seat is not a member. It still gets a group, because its new series cannot show its last increase.
func (c *Census) formGroups() []group {
	groups := make([]group, 0, c.groupCount)
	index := make(map[groupKey]int32, c.groupCount)
	for _, p := range c.table {
		p.group = noGroup
		switch {
		case p.flags.Has(reaped):
			continue
		case !p.flags.Has(hasStat) || p.flags.Has(statFailed):
			c.report.Unread++
		case p.flags.Has(excluded):
			c.report.Excluded++
		}
		if p.flags.Has(excluded) || (!p.isMember() && p.unreported == source.Counters{}) {
			continue
		}
		i, ok := index[p.key]
		if !ok {
			i = int32(len(groups))
			index[p.key] = i
			groups = append(groups, group{key: p.key})
		}
		g := &groups[i]
		p.group = i
		p.key = g.key // The text is the same, but the members now share one copy of it.
		if p.isMember() {
			g.hasOldMember = g.hasOldMember || !c.young(p)
			g.cpu += float64(p.cpuScore)
			g.memory += float64(p.memory.Resident)
		} else {
			g.hasLeaver = true
		}
	}
	c.groupCount = len(groups)
	return groups
}

// isMember tells whether the process is counted in a rollup or in Other.
func (p *process) isMember() bool { return p.reportable() && p.seat == nil }

// chooseRollups gives a rollup to the heaviest groups, and ends the series of the others.
func (c *Census) chooseRollups(groups []group) {
	ranks := c.newRanking(c.policy.MaxGroups)
	otherKey := c.otherKey()
	for i := range groups {
		g := &groups[i]
		if g.key == otherKey {
			continue // A process may be named _other, and two resources must not have the same labels.
		}
		incumbent := c.rollups[g.key] != nil
		if g.hasOldMember || (incumbent && g.hasLeaver) {
			ranks.add(i, g.cpu, g.memory, incumbent)
		}
	}
	previous := c.rollups
	c.rollups = make(map[groupKey]*rollup, len(previous))
	for _, i := range ranks.top(c.policy.MaxGroups) {
		g := &groups[i]
		g.rollup = previous[g.key]
		if g.rollup == nil {
			g.rollup = &rollup{row: Row{Resource: c.rollupResource(g.key)}}
		}
		c.rollups[g.key] = g.rollup
		delete(previous, g.key)
	}
	for _, key := range slices.Sorted(maps.Keys(previous)) {
		row := &previous[key].row
		c.report.end(row, row.Has)
	}
}

// addToRollup adds a process to r, or to Other if r is nil.
func (c *Census) addToRollup(r *rollup, p *process) {
	if r == nil {
		r = &c.other
	}
	if p.isMember() {
		r.row.Members++
		r.row.Threads += uint64(p.threads)
		r.row.Memory.Resident += p.memory.Resident
		r.row.Memory.Virtual += p.memory.Virtual
	}
	// The first point of a new rollup cannot show an increase.
	if !r.row.hasSeries() {
		r = &c.other
	}
	add(&r.increase, p.unreported)
}

// reportRollup adds the row of a rollup to the report, and resets its sums for the next scrape.
func (c *Census) reportRollup(r *rollup) (members int) {
	row := r.row
	add(&row.Counters, r.increase)
	row.Has = SetOf(CPU, Memory, Faults, Threads, Members)
	if r.row.hasSeries() {
		c.setCPUShare(&row, r.increase)
	} else {
		row.Start = c.now
	}
	c.setMemoryPercent(&row)
	c.report.end(&row, r.row.Has&^row.Has)
	c.report.Rows = append(c.report.Rows, row)
	*r = rollup{row: Row{Resource: row.Resource, Start: row.Start, Has: row.Has, Counters: row.Counters}}
	return int(row.Members)
}
