// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// absentAfter is how many scrapes a process can miss and keep its place.
	absentAfter = 3
	// longestWait bounds that time for a process with a long cadence.
	longestWait = 15 * minute
	// silentAfter is the least time without data after which a host is not counted.
	silentAfter = 5 * minute
	// assumedCadence serves until a host has been scraped twice.
	assumedCadence = 10 * second
	// spareHosts is the room for hosts whose processes are all untracked.
	spareHosts = 1024
)

// host holds the budgets of one host, and counts its scrapes.
//
// A round ends when a process shows up for the second time in it. So rounds
// follow the scrapes without knowing their interval, and downtime adds none.
type host struct {
	// elapsed adds up the cadences of its rounds.
	round, elapsed int64
	// heard is the classifier's tick at the last sighting.
	heard int64
	// silent means that other hosts have gone on without it. It keeps its
	// places, but is left out of the statistics.
	silent           bool
	roundAt, cadence int64
	// offset turns elapsed into a tick.
	offset int64

	rings [ringstore.Rings]pool
	rules map[int32]*pool
	// present holds the processes with a place; tracked counts the absent too.
	present []*process
	tracked int
	key     uint64
	name    string
}

// hostOf returns nil if the host is new and there is no room for it.
func (c *Classifier) hostOf(s *Sighting) *host {
	key := s.hostKey()
	h := c.hosts[key]
	if h == nil && len(c.hosts) < c.cfg.MaxEntries+spareHosts {
		h = c.addHost(key, label(s.Identity[:s.HostEnd]))
	}
	return h
}

func (c *Classifier) addHost(key uint64, name string) *host {
	h := &host{key: key, name: name, heard: c.tick, offset: c.tick}
	c.hosts[key] = h
	return h
}

func (h *host) rulePool(rule int32) *pool {
	p := h.rules[rule]
	if p == nil {
		if h.rules == nil {
			h.rules = map[int32]*pool{}
		}
		p = &pool{}
		h.rules[rule] = p
	}
	return p
}

func (h *host) enter(p *process) {
	p.Present, p.slot = true, int32(len(h.present))
	h.present = append(h.present, p)
}

func (h *host) leave(p *process) {
	n := len(h.present) - 1
	last := h.present[n]
	h.present[p.slot], last.slot = last, p.slot
	h.present[n] = nil
	h.present, p.Present = h.present[:n], false
}

// hear notes that a process is there.
func (c *Classifier) hear(p *process) {
	h := p.host
	p.round, p.heard, p.Tick = h.round, h.elapsed, c.tick
	c.hearHost(h)
}

func (c *Classifier) hearHost(h *host) {
	if h.heard = c.tick; h.silent {
		h.silent = false
		c.censusHost(h, +1)
	}
}

// noteStranger keeps the rounds going on a host where no tracked process comes twice.
func (c *Classifier) noteStranger(h *host, now int64) {
	switch gap := now - h.roundAt; {
	case h.roundAt == 0, h.cadence == 0 && (gap > hour || gap < -lateness):
		h.roundAt = now
	case gap > max(minute, 2*h.cadence) && gap <= hour:
		cadence := h.cadence
		c.nextRound(h, now, min(gap, lateness))
		h.cadence = cadence
	}
	c.hearHost(h)
	if c.tick-c.tidied >= tidyEvery {
		c.tidy()
	}
}

// nextRound begins a round, and frees the places of the absent.
func (c *Classifier) nextRound(h *host, now, cadence int64) {
	h.round++
	h.elapsed += cadence
	h.roundAt, h.cadence = now, cadence
	if c.tick-(h.elapsed+h.offset) > lateness {
		h.offset = c.tick - h.elapsed
	}
	c.tick = max(c.tick, h.elapsed+h.offset)

	// Backward, because a release fills its slot from the end.
	for _, p := range slices.Backward(h.present) {
		// Rounds follow the fastest source on the host, so slower ones get their own time.
		if h.round-p.round > absentAfter && h.elapsed-p.heard > min(absentAfter*p.Cadence, longestWait) {
			c.release(p)
			c.markDirty(p)
		}
	}
	for i := range h.rings {
		h.rings[i].forget(h.round - absentAfter)
	}
	for _, pool := range h.rules {
		pool.forget(h.round - absentAfter)
	}
}
