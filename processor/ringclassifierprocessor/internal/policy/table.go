// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// A short-lived process is forgotten after this long, and a long-lived one
	// is not evicted before.
	grace        = hour
	tidyEvery    = minute
	reorderEvery = 5 * minute
	// tidyLimit bounds how long one sighting can be held up by expiry.
	tidyLimit = 4096
)

type workload struct {
	ringstore.Workload
	mirrored
	// unsaved means that its history has changed since it was last written.
	unsaved bool
}

func newLRU[V *process | *workload | *host](size int) *simplelru.LRU[uint64, V] {
	lru, _ := simplelru.NewLRU[uint64, V](max(size, 1), nil) // It fails only for a size below 1.
	return lru
}

// find counts as a use of the process.
func (c *Classifier) find(key uint64) *process {
	p, ok := c.old.Peek(key)
	if !ok {
		p, _ = c.young.Get(key)
	} else if c.dueInLRU(p) {
		c.old.Get(key)
	}
	return p
}

// dueInLRU spares most sightings of a long-lived process the move to the front.
// The order is then right to a few minutes, and eviction waits for an hour.
func (c *Classifier) dueInLRU(p *process) bool {
	return !p.mature || p.Tick/reorderEvery != c.tick/reorderEvery
}

// findNext is find for a run of sightings. A scrape lists its processes as the
// last one did, so a guess saves the cache misses of the look-up.
func (c *Classifier) findNext(key uint64, s *Sighting) *process {
	last := s.last
	if last != nil {
		if p := last.follower; p != nil && p.Key == key && !p.gone && !c.dueInLRU(p) {
			s.last = p
			return p
		}
	}
	p := c.find(key)
	if p != nil {
		if s.last = p; last != nil && !last.gone {
			last.follower = p
		}
	}
	return p
}

func (c *Classifier) lruOf(p *process) *simplelru.LRU[uint64, *process] {
	if p.mature {
		return c.old
	}
	return c.young
}

func (c *Classifier) insert(p *process) {
	if p.host.tracked == 0 {
		c.emptyHosts.Remove(p.host.key)
	}
	p.host.tracked++
	c.lruOf(p).Add(p.Key, p)
	c.youngPeak = max(c.youngPeak, c.young.Len())
}

// ripen counts a process as long-lived, once it has outlived a window.
func (c *Classifier) ripen(p *process) {
	if !p.mature {
		c.young.Remove(p.Key)
		p.mature = true
		c.old.Add(p.Key, p)
		c.shrinkYoung()
	}
}

func (c *Classifier) full() bool {
	return c.young.Len()+c.old.Len() >= c.cfg.MaxEntries
}

// makeRoom evicts a process that has gone, if the table is full. It never evicts
// a live one: under a cycle of more processes than fit, an LRU would keep none.
func (c *Classifier) makeRoom() bool {
	if !c.full() {
		return true
	}
	_, victim, ok := c.young.GetOldest()
	if !ok || victim.counted() {
		// Newcomers can claim a quarter of the table from the baselines of absent processes.
		_, victim, ok = c.old.GetOldest()
		if !ok || victim.counted() || c.tick-victim.Tick < grace || c.young.Len() > c.cfg.MaxEntries/4 {
			return false
		}
	}
	c.remove(victim)
	c.stats.Evictions.ProcessesForRoom++
	return true
}

func (c *Classifier) remove(p *process) {
	if p.Present {
		c.release(p)
	}
	p.host.tracked--
	if p.host.tracked == 0 {
		c.emptyHosts.Add(p.host.key, p.host)
	}
	delete(p.host.absences, p)
	p.follower = nil // A chain of removed processes would never be collected.
	c.lruOf(p).Remove(p.Key)
	p.forget(p.ID, &c.mirror.deletedProcesses)
}

// advanceTick follows the collector's clock. While no data comes at all, nothing is known
// of any host, so of such a gap it counts no more than a scrape interval or a minute.
func (c *Classifier) advanceTick(s *Sighting) {
	longest := minute
	if h := c.hosts[s.hostKey()]; h != nil {
		longest = max(longest, min(h.cadence, longestWait))
	}
	c.tick += min(s.Arrived-c.arrived, longest)
	c.arrived = s.Arrived
	if c.tick-c.tidied >= tidyEvery {
		c.tidy()
	}
}

// tidy notices silent hosts, and forgets what has not been seen for too long.
func (c *Classifier) tidy() {
	c.tidied = c.tick
	c.trial.roundsToVote = 0
	for _, h := range c.hosts {
		if !h.silent && c.tick-h.heard > h.timeout() {
			c.censusHost(h, -1)
			h.silent = true
		}
		if h.silent && h.tracked == 0 {
			c.removeHost(h)
		}
	}
	maxAge := int64(c.cfg.MaxAge)
	c.expire(c.young, min(grace, maxAge))
	c.expire(c.old, maxAge)
	c.shrinkYoung()
	for range tidyLimit {
		_, w, ok := c.workloads.GetOldest()
		// A workload is refreshed only once a window.
		if !ok || c.tick-w.Tick <= maxAge+window {
			break
		}
		c.removeWorkload(w)
		c.stats.Evictions.WorkloadsForAge++
	}
}

// shrinkYoung gives back the room of a first scrape, in which all were young. A map never does by itself.
func (c *Classifier) shrinkYoung() {
	if n := c.young.Len(); n < c.youngPeak/8 && n <= tidyLimit {
		all := c.young.Values()
		c.young, c.youngPeak = newLRU[*process](c.cfg.MaxEntries), n
		for _, p := range all {
			c.young.Add(p.Key, p)
		}
	}
}

func (c *Classifier) expire(lru *simplelru.LRU[uint64, *process], age int64) {
	for range tidyLimit {
		_, p, ok := lru.GetOldest()
		if !ok || p.counted() || c.tick-p.Tick <= age {
			return
		}
		c.remove(p)
		c.stats.Evictions.ProcessesForAge++
	}
}

// teachWorkload passes on what a settled process knows. Only settled ones make
// workloads, so short-lived processes fill nothing here.
func (c *Classifier) teachWorkload(p *process, ringChanged bool) {
	w, known := c.workloads.Get(p.WorkloadKey)
	if !known {
		if c.workloads.Len() >= c.cfg.MaxEntries {
			_, oldest, _ := c.workloads.GetOldest()
			c.removeWorkload(oldest)
			c.stats.Evictions.WorkloadsForRoom++
		}
		w = &workload{Workload: ringstore.Workload{Key: p.WorkloadKey, Host: p.host.name, Workload: p.workload}}
		c.workloads.Add(w.Key, w)
	}
	if !known || ringChanged && w.Ring != p.Usage {
		w.Ring = p.Usage
		c.markWorkloadDirty(w)
	}
	if w.ArmKey != p.ArmKey && p.arm != 0 {
		w.ArmKey = p.ArmKey
		c.markWorkloadDirty(w)
	}
	// One process a window speaks for the workload, however many it has.
	if !known || abs(p.Seen-w.Seen) >= window*9/10 {
		w.Windows = min(w.Windows, math.MaxUint8-1) + 1
		average(&w.Baseline, int64(w.Windows), p)
		w.Seen, w.Tick, w.unsaved = p.Seen, c.tick, true
	}
}

func (c *Classifier) removeWorkload(w *workload) {
	c.workloads.Remove(w.Key)
	w.forget(w.ID, &c.mirror.deletedWorkloads)
}
