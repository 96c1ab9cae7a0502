// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// silentAfter is the least time without data after which a host is not counted.
	silentAfter = 5 * minute
	// assumedCadence serves until a host has been scraped twice.
	assumedCadence = 10 * second
	// spareHosts is the least room for hosts whose processes are all untracked.
	spareHosts = 1024
	// clockSample is how many of its processes tell a host's time.
	clockSample = 9
)

// host holds the budgets of one host, and its own time.
type host struct {
	rounds
	// heard is the tick of the last sighting.
	heard int64
	// silent means that other hosts have gone on without it. It keeps its
	// places, but is left out of the statistics.
	silent bool
	// unsaved means that it has been heard since its history was written, at savedElapsed and savedTick.
	unsaved                 bool
	savedElapsed, savedTick int64
	// firstSeen is the first timestamp that this run knew of it. startVote is
	// its clock early in this run, and so when it thinks that an experiment began.
	firstSeen, startVote int64

	rings [ringstore.Rings]pool
	rules map[int32]*pool
	// present holds the processes with a place; tracked counts the absent too.
	present []*process
	tracked int
	// absences holds the last absence of each process that has come back.
	absences map[*process]absence
	key      uint64
	name     string
}

// absence lies between two timestamps at which a process held a place.
type absence struct {
	after, before int64
}

// hostOf always finds room for a new host. There are more hosts than tracked
// processes then, so some have none, and the longest unheard of those goes.
func (c *Classifier) hostOf(s *Sighting) *host {
	key := s.hostKey()
	h := c.hosts[key]
	if h == nil {
		h = c.addHost(key, label(s.Identity[:s.HostEnd]))
	}
	return h
}

func (c *Classifier) addHost(key uint64, name string) *host {
	if len(c.hosts) >= c.cfg.MaxEntries+spareHosts {
		_, oldest, _ := c.emptyHosts.GetOldest()
		c.removeHost(oldest)
	}
	h := &host{key: key, name: name, heard: c.tick, savedTick: c.tick, rounds: rounds{roundTick: c.tick}}
	c.hosts[key] = h
	c.emptyHosts.Add(key, h)
	return h
}

func (c *Classifier) removeHost(h *host) {
	delete(c.hosts, h.key)
	c.emptyHosts.Remove(h.key)
}

// timeout is how many ticks a host can go without a scrape before that means something.
func (h *host) timeout() int64 {
	return max(silentAfter, (absentAfter+1)*h.cadence)
}

// clock is the host's own time: the median of some of its processes, so that no single one moves it.
func (h *host) clock() int64 {
	n := min(len(h.present), clockSample)
	if n == 0 {
		return h.roundAt
	}
	var times [clockSample]int64
	for i := range n {
		times[i] = h.present[i*len(h.present)/n].Seen
	}
	return median(times[:n])
}

// median sorts the times. Of two in the middle, it returns the earlier.
func median(times []int64) int64 {
	slices.Sort(times)
	return times[(len(times)-1)/2]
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

func (h *host) noteAbsence(p *process, a absence) {
	if h.absences == nil {
		h.absences = map[*process]absence{}
	}
	h.absences[p] = a
}

// hear notes that a process is there.
func (c *Classifier) hear(p *process) {
	h := p.host
	p.round, p.heard, p.Tick = h.round, h.elapsed, c.tick
	c.hearHost(h)
}

func (c *Classifier) hearHost(h *host) {
	h.heard, h.unsaved = c.tick, true
	if h.silent {
		h.silent = false
		c.censusHost(h, +1)
	}
}
