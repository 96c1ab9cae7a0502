// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// A short-lived process is forgotten after this long, and a long-lived one
	// is not evicted before.
	grace     = hour
	tidyEvery = minute
	// tidyLimit bounds how long one sighting can be held up by expiry.
	tidyLimit = 4096
)

type workload struct {
	ringstore.Workload
	mirrored
	// unsaved means that its history has changed since it was last written.
	unsaved bool
}

func newLRU[V *process | *workload](size int) *simplelru.LRU[uint64, V] {
	lru, _ := simplelru.NewLRU[uint64, V](max(size, 1), nil) // It fails only for a size below 1.
	return lru
}

func (c *Classifier) find(key uint64) *process {
	p, ok := c.old.Get(key)
	if !ok {
		p, _ = c.young.Get(key)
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
	p.host.tracked++
	c.lruOf(p).Add(p.Key, p)
}

// ripen counts a process as long-lived, once it has outlived a window.
func (c *Classifier) ripen(p *process) {
	if !p.mature {
		c.young.Remove(p.Key)
		p.mature = true
		c.old.Add(p.Key, p)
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
	c.lruOf(p).Remove(p.Key)
	p.forget(p.ID, &c.mirror.deletedProcesses)
}

// tidy notices silent hosts, and forgets what has not been seen for too long.
func (c *Classifier) tidy() {
	c.tidied = c.tick
	for key, h := range c.hosts {
		if !h.silent && c.tick-h.heard > max(silentAfter, (absentAfter+1)*h.cadence) {
			c.censusHost(h, -1)
			h.silent = true
		}
		if h.silent && h.tracked == 0 {
			delete(c.hosts, key)
		}
	}
	maxAge := int64(c.cfg.MaxAge)
	c.expire(c.young, min(grace, maxAge))
	c.expire(c.old, maxAge)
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
		w = &workload{Workload: ringstore.Workload{Key: p.WorkloadKey, Host: p.Host, Workload: p.Workload}}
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
	if !known || c.tick-w.Tick >= window*9/10 {
		cores, _ := p.Cores()
		average(&w.Baseline, float32(cores), p.Memory.Bytes)
		w.Seen, w.Tick, w.unsaved = p.Seen, c.tick, true
	}
}

func (c *Classifier) removeWorkload(w *workload) {
	c.workloads.Remove(w.Key)
	w.forget(w.ID, &c.mirror.deletedWorkloads)
}
