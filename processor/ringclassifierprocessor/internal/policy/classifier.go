// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"bytes"
	"strings"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// Classifier holds the state of all hosts. It is safe for concurrent use.
type Classifier struct {
	cfg      Config
	ruleKeys []uint32

	// mu guards all below. It is held for one sighting or a few hundred records, and never across I/O.
	mu sync.Mutex
	// Short-lived processes have an LRU of their own, so that they push out no baselines.
	young, old *simplelru.LRU[uint64, *process]
	// youngPeak is the most that young has held, and so the size of its map.
	youngPeak int
	workloads *simplelru.LRU[uint64, *workload]
	hosts     map[uint64]*host
	// emptyHosts holds the hosts that have no tracked process, in the order in which they were heard.
	emptyHosts *simplelru.LRU[uint64, *host]
	// tick is the collector's clock, less the time in which no data came. Entries age by it.
	tick, tidied int64
	// arrived is the arrival of the latest batch.
	arrived int64

	// restored means that a file has been read.
	restored bool

	mirror mirror
	trial  trial
	stats  Stats
	log    eventLog
}

// process is a record, and what need not survive a restart. It just fits an allocation of 576 bytes.
type process struct {
	host *host
	// follower came after it in the last batch that held both.
	follower *process
	// ahead and behind are timestamps that are not believed yet.
	ahead, behind int64
	cleared       int64
	passes        *passes
	// heard and round are the host's elapsed time and round at the last sighting.
	heard int64
	round uint32
	// slot is its index in host.present.
	rule, slot  int32
	senders     senders
	behindCount uint8
	// arm is one more than the index of its arm, or zero before it is looked up.
	arm uint8
	// ticket means that it holds a place in the budget of its rule.
	ticket bool
	mature bool
	mirrored

	ringstore.State
	workload, instance string
}

// New returns a classifier without state.
func New(cfg Config) *Classifier {
	c := &Classifier{
		cfg:        cfg,
		young:      newLRU[*process](cfg.MaxEntries),
		old:        newLRU[*process](cfg.MaxEntries),
		workloads:  newLRU[*workload](cfg.MaxEntries),
		hosts:      map[uint64]*host{},
		emptyHosts: newLRU[*host](cfg.MaxEntries + spareHosts),
	}
	for _, r := range cfg.Rules {
		c.ruleKeys = append(c.ruleKeys, nameKey(r.Name))
	}
	c.stats.Causes = make([]CauseStats, len(cfg.Rules)+int(ringstore.ReasonRule))
	c.log.spillSaid = make([]bool, len(cfg.Rules)+ringstore.Rings)
	c.beginTrial(nil)
	return c
}

// Observe takes in a sighting, and says what to do with its resource.
func (c *Classifier) Observe(s *Sighting) Verdict {
	key := xxhash.Sum64(s.Identity)
	c.mu.Lock()
	defer c.mu.Unlock()

	if s.Arrived > c.arrived {
		c.advanceTick(s)
	}
	c.startTrial(s.Time)
	p := c.findNext(key, s)
	resumes := false
	switch {
	case p == nil && s.Time != 0 && !s.Ended:
		if p = c.admit(key, s); p == nil {
			return c.lend(s)
		}
	case p == nil, s.Time == 0 && !p.Present:
		return c.lend(s)
	case s.Ended:
		c.noteMarker(p, s)
	default:
		resumes = p.Kept == 0 && s.Time > p.Seen
		c.update(p, s)
	}

	v := Verdict{Ring: c.ringAt(p, s.Time), Arm: c.armOf(p, s.Time), Cleared: p.cleared != 0 && p.cleared == s.Time}
	if p.Floors.Suspect != 0 {
		v.Suspect, v.Growth = true, float64(p.Floors.Growth)
	}
	if interval := c.rings(v.Arm)[v.Ring].Interval; interval > 0 && s.Time != 0 && len(s.Metrics) > 0 {
		v.Thin = !p.pass(s, int64(interval), resumes) && !p.senders.several()
	}
	if p.senders.several() {
		c.logSeveralSenders(p)
	}
	return v
}

func (c *Classifier) rings(arm int) *Rings {
	if arm == NoArm {
		return &c.cfg.Rings
	}
	return &c.cfg.Experiment.Arms[arm].Rings
}

// admit starts to track a process, if there is room.
func (c *Classifier) admit(key uint64, s *Sighting) *process {
	h := c.hostOf(s)
	c.noteStranger(h, s)
	if !c.makeRoom() {
		c.stats.Refused++
		c.logFull(h)
		return nil
	}
	p := &process{host: h, rule: NoRule}
	p.Key, p.WorkloadKey = key, s.workloadKey()
	p.workload, p.instance = label(s.Identity[s.HostEnd:s.WorkloadEnd]), label(s.Identity[s.WorkloadEnd:])
	p.Seen = s.Time
	c.insert(p)
	c.begin(p, s.Time)
	c.hear(p)
	p.read(s)
	c.assign(p, s.Rule, s.Time)
	return p
}

// label keeps enough of a part of the identity to show to people.
func label(values []byte) string {
	// Cut may return a part of its input, which must not keep a huge one alive.
	return strings.Clone(ringstore.Cut(string(bytes.TrimRight(values, ringstore.LabelSeparator)), ringstore.MaxLabel))
}

// begin gives a process the history of one that has just started.
func (c *Classifier) begin(p *process, now int64) {
	c.census(p, -1)
	p.Born, p.Decided = now, now
	p.CPU, p.Memory = [ringstore.CPUModes]ringstore.Counter{}, ringstore.Level{}
	p.Floors, p.Baseline = ringstore.Floors{Closes: now + window}, ringstore.Baseline{}
	p.Usage, p.Basis = c.startRing(p.WorkloadKey)
	c.census(p, +1)
	c.markDirty(p)
}

func (c *Classifier) startRing(workloadKey uint64) (uint8, ringstore.Reason) {
	if w, ok := c.workloads.Peek(workloadKey); ok {
		return w.Ring, ringstore.ReasonWorkload
	}
	return c.cfg.NewRing, ringstore.ReasonNew
}

// update takes in a sighting of a tracked process.
func (c *Classifier) update(p *process, s *Sighting) {
	p.senders.noteGap(p, s)
	lastSeen := p.Seen
	step := p.judge(s)
	if step == next && p.round == p.host.round {
		c.noteRepeat(p.host, s, p.Cadence)
	}
	if p.Present || step >= leap {
		c.hear(p)
	}
	switch step {
	case stale:
		return
	case again:
		// The rest of a scrape that was split. Its ring is already given.
		p.read(s)
		return
	case next:
		if p.Seen < lastSeen {
			// The clock has stepped back, so the times of its absence will come again.
			delete(p.host.absences, p)
		}
		if p.restarted(s) {
			c.begin(p, s.Time)
		}
		closed := p.Seen >= p.Floors.Closes
		if closed {
			c.lookForLeak(p)
		}
		p.read(s)
		c.settle(p, closed)
	}
	if !p.Present {
		p.host.noteAbsence(p, absence{after: lastSeen, before: s.Time})
	}
	c.assign(p, s.Rule, s.Time)
}

// settle moves a process to the ring that its usage calls for, once it has dwelt.
func (c *Classifier) settle(p *process, windowClosed bool) {
	changed := false
	if p.Seen-p.Decided >= int64(c.cfg.MinDwell) && p.Seen > p.Born {
		if ring, known := p.usageRing(c.rings(c.armOf(p, p.Seen))); known && (ring != p.Usage || p.Basis != ringstore.ReasonUsage) {
			if ring != p.Usage {
				p.Decided = p.Seen
			}
			p.Usage, p.Basis, changed = ring, ringstore.ReasonUsage, true
			c.markDirty(p)
		}
	}
	if windowClosed {
		average(&p.Baseline, p.Floors.Window, p)
		c.ripen(p)
	}
	if p.Basis == ringstore.ReasonUsage && (changed || windowClosed) {
		c.teachWorkload(p, changed)
	}
}

func (c *Classifier) lookForLeak(p *process) {
	was := p.Floors.Suspect != 0
	if closeWindows(&p.Floors, p.Seen, c.cfg.MinGrowth); was == (p.Floors.Suspect != 0) {
		return
	}
	c.markDirty(p)
	change := int64(-1)
	if p.Floors.Suspect != 0 {
		change = 1
		c.logLeak(p)
	} else {
		p.cleared = p.Seen
	}
	if p.counted() {
		c.stats.Suspects += change
	}
}
