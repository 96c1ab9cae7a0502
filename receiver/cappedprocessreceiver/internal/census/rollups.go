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
	row  Row // Has is empty until it has been reported
	gain source.Counters
}

// group is the unseated processes that share a key, in one scrape.
type group struct {
	key         groupKey
	cpu, memory float64
	founded     bool // it has a member that is not young
	owed        bool // a process that has just left it brings a gain
	rollup      *rollup
}

const noGroup = -1

func (c *Census) reportRollups(exited source.CPU) {
	groups := c.gatherGroups()
	c.chooseRollups(groups)

	c.other.gain.CPU = exited
	for _, p := range c.table {
		if p.group != noGroup {
			c.addTo(groups[p.group].rollup, p)
		}
		p.gain = source.Counters{}
	}
	for _, key := range slices.Sorted(maps.Keys(c.rollups)) {
		c.report.InRollups += c.finish(c.rollups[key])
	}
	c.report.InOther = c.finish(&c.other)
}

// gatherGroups weighs the groups. A process that has just been seated is no member, but still brings its gain.
func (c *Census) gatherGroups() []group {
	groups := make([]group, 0, c.groups)
	index := make(map[groupKey]int32, c.groups)
	for _, p := range c.table {
		p.group = noGroup
		switch {
		case p.flags.Has(gone):
			continue
		case !p.flags.Has(known) || p.flags.Has(failed):
			c.report.Unread++
		case p.flags.Has(excluded):
			c.report.Excluded++
		}
		if p.flags.Has(excluded) || (!p.isMember() && p.gain == source.Counters{}) {
			continue
		}
		i, ok := index[p.key]
		if !ok {
			i = int32(len(groups))
			index[p.key], groups = i, append(groups, group{key: p.key})
		}
		g := &groups[i]
		p.group, p.key = i, g.key // Members come to share one copy of the key.
		if p.isMember() {
			g.founded = g.founded || !c.young(p)
			g.cpu += float64(p.score)
			g.memory += float64(p.memory.Resident)
		} else {
			g.owed = true
		}
	}
	c.groups = len(groups)
	return groups
}

func (p *process) isMember() bool { return p.counts() && p.seat == nil }

// chooseRollups gives a rollup to the heaviest groups, and ends the series of the others.
func (c *Census) chooseRollups(groups []group) {
	race, otherKey := c.newContest(c.policy.MaxGroups), c.otherKey()
	for i := range groups {
		g := &groups[i]
		// A process may be named _other.
		if holder := c.rollups[g.key] != nil; g.key != otherKey && (g.founded || (holder && g.owed)) {
			race.enter(i, g.cpu, g.memory, holder)
		}
	}
	held := c.rollups
	c.rollups = make(map[groupKey]*rollup, len(held))
	for _, i := range race.winners(c.policy.MaxGroups) {
		g := &groups[i]
		if g.rollup = held[g.key]; g.rollup == nil {
			g.rollup = &rollup{row: Row{Resource: c.rollupResource(g.key)}}
		}
		c.rollups[g.key] = g.rollup
		delete(held, g.key)
	}
	for _, key := range slices.Sorted(maps.Keys(held)) {
		c.report.end(&held[key].row, held[key].row.Has)
	}
}

func (c *Census) addTo(r *rollup, p *process) {
	if r == nil {
		r = &c.other
	}
	if p.isMember() {
		r.row.Members++
		r.row.Threads += uint64(p.threads)
		r.row.Memory.Resident += p.memory.Resident
		r.row.Memory.Virtual += p.memory.Virtual
	}
	if r.row.Has == 0 {
		r = &c.other
	}
	add(&r.gain, p.gain)
}

// finish reports a rollup, empties it for the next scrape, and returns how many members it had.
func (c *Census) finish(r *rollup) int {
	row, gain := r.row, &r.gain
	if row.Has == 0 {
		row.Start, gain = c.now, nil
	}
	add(&row.Counters, r.gain)
	row.Has = SetOf(CPU, Memory, Faults, Threads, Members)
	c.derive(&row, gain)
	c.report.end(&row, r.row.Has&^row.Has)
	c.report.Rows = append(c.report.Rows, row)
	*r = rollup{row: Row{Resource: row.Resource, Start: row.Start, Has: row.Has, Counters: row.Counters}}
	return int(row.Members)
}
