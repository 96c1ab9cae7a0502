// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// Restore takes in what a file holds, and queues whatever the file lacks. It also
// serves when the file comes into reach late: a process that is known by then
// keeps its place, and gains the stored history if that is the longer.
func (c *Classifier) Restore(file *ringstore.Contents) {
	processes := byTick(file.Processes, func(p *ringstore.Process) (int64, uint64) { return p.Tick, p.ID })
	workloads := byTick(file.Workloads, func(w *ringstore.Workload) (int64, uint64) { return w.Tick, w.ID })
	var fileTick int64
	if n := len(processes); n > 0 {
		fileTick = processes[n-1].Tick
	}
	if n := len(workloads); n > 0 {
		fileTick = max(fileTick, workloads[n-1].Tick)
	}

	var known []*process
	var knownWorkloads []*workload
	var shift int64
	c.locked(func() {
		known, knownWorkloads = append(c.young.Values(), c.old.Values()...), c.workloads.Values()
		if len(c.hosts) == 0 {
			c.tick, c.tidied = fileTick, fileTick
		}
		// A file that comes late has a clock of its own.
		shift = c.tick - fileTick
		c.beginTrial(file.Experiments)
		c.restored = true
		c.stats.Evictions.ProcessesForRoom += int64(file.DroppedProcesses)
		c.stats.Evictions.WorkloadsForRoom += int64(file.DroppedWorkloads)
	})

	// The IDs in memory may be those of another file.
	inChunks(c, known, func(p *process) { p.ID = 0; c.markDirty(p) })
	inChunks(c, knownWorkloads, func(w *workload) { w.ID = 0; c.markWorkloadDirty(w) })
	c.locked(func() { c.mirror.deletedProcesses, c.mirror.deletedWorkloads = nil, nil })

	var restored, claimants []*process
	byWorkload := make(map[uint64]*process, len(workloads))
	// If max_entries was lowered, the longest unseen go.
	excess := len(processes) - c.cfg.MaxEntries
	inChunks(c, processes, func(r *ringstore.Process) {
		excess--
		if p := c.restoreProcess(r, shift, excess >= 0); p != nil {
			byWorkload[p.WorkloadKey] = p
			restored = append(restored, p)
			if r.Present {
				claimants = append(claimants, p)
			}
		}
	})
	excess = len(workloads) - c.cfg.MaxEntries
	inChunks(c, workloads, func(r *ringstore.Workload) {
		excess--
		// One copy of the labels serves a workload and a process of it.
		if p := byWorkload[r.Key]; p != nil {
			r.Host, r.Workload = p.host.name, p.workload
		}
		c.restoreWorkload(r, shift, excess >= 0)
	})
	c.restorePlaces(claimants)
	c.restoreVacancies(restored)
}

// restoreVacancies marks the places that processes have given up, so that
// a late sender does not get them for a time when they were held.
func (c *Classifier) restoreVacancies(processes []*process) {
	type place struct {
		pool   *pool
		budget int
	}
	found := map[place][]vacancy{}
	add := func(pool *pool, budget int, at int64) {
		if budget != 0 {
			key := place{pool, budget}
			found[key] = append(found[key], vacancy{at, c.tick})
		}
	}
	inChunks(c, processes, func(p *process) {
		until := p.Since
		for _, stay := range p.Past {
			if stay.Since != 0 {
				add(&p.host.rings[stay.Ring], c.cfg.Budgets[stay.Ring], until)
			}
			until = stay.Since
		}
		if !p.Present {
			add(&p.host.rings[p.Ring], c.cfg.Budgets[p.Ring], p.heldUntil())
		}
		if !p.Present && p.rule != NoRule && !p.OverRule {
			add(p.host.rulePool(p.rule), c.cfg.Rules[p.rule].Budget, p.heldUntil())
		}
	})
	inChunks(c, slices.Collect(maps.Keys(found)), func(key place) { key.pool.restore(key.budget, found[key]) })
}

// byTick orders records as the LRU had them.
func byTick[R any](records []R, order func(*R) (tick int64, id uint64)) []*R {
	type keyed struct {
		tick   int64
		id     uint64
		record *R
	}
	keys := make([]keyed, len(records))
	for i := range records {
		tick, id := order(&records[i])
		keys[i] = keyed{tick, id, &records[i]}
	}
	slices.SortFunc(keys, func(a, b keyed) int { return cmp.Or(cmp.Compare(a.tick, b.tick), cmp.Compare(a.id, b.id)) })
	sorted := make([]*R, len(keys))
	for i, k := range keys {
		sorted[i] = k.record
	}
	return sorted
}

// restoreProcess returns the process if it is new to the classifier. It has no place yet.
func (c *Classifier) restoreProcess(r *ringstore.Process, shift int64, excess bool) *process {
	c.mirror.lastID = max(c.mirror.lastID, r.ID)
	p := c.find(r.Key)
	if p != nil && p.ID == 0 {
		p.ID = r.ID
		if r.Born < p.Born {
			c.census(p, -1)
			p.Born, p.Floors, p.Baseline = r.Born, r.Floors, r.Baseline
			p.Usage, p.Basis, p.Decided = r.Usage, r.Basis, r.Decided
			c.census(p, +1)
		}
		return nil
	}
	if p != nil || excess || c.full() {
		c.mirror.deletedProcesses = append(c.mirror.deletedProcesses, r.ID)
		c.stats.Evictions.ProcessesForRoom++
		return nil
	}

	h := c.hosts[r.HostKey]
	if h == nil {
		h = c.addHost(r.HostKey, r.Host)
	}
	p = &process{State: r.State, workload: r.Workload, instance: r.Instance, host: h, round: h.round, heard: h.elapsed, mature: r.Floors.Window > 0}
	p.Present, p.Tick = false, r.Tick+shift
	if h.round == 0 {
		// The host has had no round in this run, so it goes on from the time of its records.
		h.cadence, h.roundAt = max(h.cadence, p.Cadence), max(h.roundAt, p.Seen)
		h.firstSeen = h.roundAt
	}
	c.setRule(p, slices.Index(c.ruleKeys, r.RuleKey))
	if p.Reason == ringstore.ReasonRule && p.rule == NoRule {
		p.Reason = p.Basis
	}
	c.insert(p)
	if shift != 0 || p.RuleKey != r.RuleKey {
		c.markDirty(p)
	}
	return p
}

// restorePlaces gives the stored places back, best claim first: budgets may have been lowered.
func (c *Classifier) restorePlaces(claimants []*process) {
	byRank := make([][]*process, len(c.cfg.Rules)+ringstore.Rings+1)
	inChunks(c, claimants, func(p *process) { byRank[c.rank(p)] = append(byRank[c.rank(p)], p) })
	inChunks(c, slices.Concat(byRank...), func(p *process) {
		if p.Present || p.gone {
			return
		}
		h := p.host
		if !h.rings[p.Ring].claim(c.cfg.Budgets[p.Ring], 0, p.Seen) {
			c.markDirty(p)
			return
		}
		// One that was over its rule's budget must not take the ticket of one that was not.
		if was := p.OverRule; !was || p.rule == NoRule || c.cfg.Rules[p.rule].Budget == 0 {
			if c.takeTicket(p, p.Seen); p.OverRule != was {
				c.markDirty(p)
			}
		}
		if p.OverRule && p.Ring <= p.Want {
			return
		}
		h.enter(p)
		c.tally(p, +1)
		c.census(p, +1)
	})
}

func (c *Classifier) restoreWorkload(r *ringstore.Workload, shift int64, excess bool) {
	c.mirror.lastID = max(c.mirror.lastID, r.ID)
	w, known := c.workloads.Peek(r.Key)
	switch {
	case known && w.ID == 0:
		w.ID = r.ID
	case known || excess || c.workloads.Len() >= c.cfg.MaxEntries:
		c.mirror.deletedWorkloads = append(c.mirror.deletedWorkloads, r.ID)
		c.stats.Evictions.WorkloadsForRoom++
	default:
		w = &workload{Workload: *r}
		w.Tick += shift
		c.workloads.Add(w.Key, w)
		if shift != 0 {
			c.markWorkloadDirty(w)
		}
	}
}
