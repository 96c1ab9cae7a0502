// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	keptExperiments = 5
	// keptArms leaves room for arms that were edited out while the experiment ran.
	keptArms = 64
)

// trial is the state of the experiments.
type trial struct {
	all []ringstore.Experiment
	// current is the configured experiment's record, the last of all, or nil. Its
	// arms begin with the configured ones, in their order.
	current *ringstore.Experiment
	salt    uint64
	weights uint64
	// roundsToVote spaces out the votes, each of which looks at every host.
	roundsToVote int
	// starts and clocks are the buffers of a vote.
	starts, clocks []int64
	// startFixedAt is the tick from which the start can no longer move.
	startFixedAt int64
	dirty        bool
}

// beginTrial matches the configured experiment with the stored ones.
func (c *Classifier) beginTrial(stored []ringstore.Experiment) {
	t, cfg := &c.trial, c.cfg.Experiment
	before, startFixedAt := t.current, t.startFixedAt
	if len(stored) == 0 && t.all != nil {
		t.dirty = true
		return
	}
	*t = trial{dirty: len(stored) > 0}
	var record ringstore.Experiment
	for _, e := range stored {
		switch {
		case cfg != nil && e.Name == cfg.Name:
			record = e
		case e.State <= ringstore.Running:
			e.State, e.End = ringstore.Stopped, e.Seen
			fallthrough
		default:
			t.all = append(t.all, e)
		}
	}
	if cfg == nil {
		return
	}
	if before != nil {
		if record.Start == 0 || record.Start == before.Start {
			t.startFixedAt = startFixedAt
		}
		record = mergeExperiments(record, *before, c.restored)
	}

	record.Name, t.salt = cfg.Name, xxhash.Sum64String(cfg.Name)
	if record.State <= ringstore.Running {
		record.End = record.Start + int64(cfg.Duration)
		record.Arms = arrangeArms(record.Arms, cfg)
	}
	for _, arm := range cfg.Arms {
		t.weights += uint64(arm.Weight)
	}
	t.all = append(t.all[max(len(t.all)+1-keptExperiments, 0):], record)
	t.current = &t.all[len(t.all)-1]
}

// mergeExperiments joins a stored record with one that ran while the file was out of reach.
// If the live one was resumed from the file, its points include the stored ones.
func mergeExperiments(stored, live ringstore.Experiment, resumed bool) ringstore.Experiment {
	if stored.Start == 0 {
		return live
	}
	stored.State, stored.Seen = max(stored.State, live.State), max(stored.Seen, live.Seen)
	stored.Arms = slices.Clone(stored.Arms)
	for _, arm := range live.Arms {
		i := slices.IndexFunc(stored.Arms, func(a ringstore.Arm) bool { return a.Key == arm.Key })
		switch {
		case i < 0:
			stored.Arms = append(stored.Arms, arm)
		case !resumed:
			// The same processes have mostly joined both, so those are not added.
			total := &stored.Arms[i]
			total.Processes = max(total.Processes, arm.Processes)
			total.PointsIn += arm.PointsIn
			total.PointsOut += arm.PointsOut
		case arm.PointsIn > stored.Arms[i].PointsIn:
			stored.Arms[i] = arm
		}
	}
	return stored
}

// arrangeArms puts the configured arms first, with their stored totals.
func arrangeArms(stored []ringstore.Arm, cfg *Experiment) []ringstore.Arm {
	stored = slices.Clone(stored)
	var arms []ringstore.Arm
	for _, a := range cfg.Arms {
		arm := ringstore.Arm{Name: a.Name, Key: nameKey(cfg.Name + ringstore.LabelSeparator + a.Name)}
		if i := slices.IndexFunc(stored, func(s ringstore.Arm) bool { return s.Key == arm.Key }); i >= 0 {
			arm = stored[i]
			stored = slices.Delete(stored, i, i+1)
		}
		arm.Weight = int64(a.Weight)
		arms = append(arms, arm)
	}
	arms = append(arms, stored...)
	return arms[:min(len(arms), keptArms)]
}

func (t *trial) open() bool {
	return t.current != nil && t.current.State <= ringstore.Running
}

// appliesTo reports whether a timestamp of a host lies in the experiment. A host whose clock
// has been past the end from the first cannot tell, and takes part until the others end it.
func (t *trial) appliesTo(h *host, now int64) bool {
	return t.open() && (now < t.current.End || h.firstSeen >= t.current.End || t.current.State == ringstore.Starting)
}

// startTrial starts the experiment at the first timestamp, which the hosts may yet outvote.
func (c *Classifier) startTrial(now int64) {
	if e := c.trial.current; e != nil && e.Start == 0 && now != 0 {
		c.setTrialStart(now)
	}
}

func (c *Classifier) setTrialStart(at int64) {
	e := c.trial.current
	e.Start, e.Seen, e.End = at, at, at+int64(c.cfg.Experiment.Duration)
	c.trial.dirty = true
}

// advanceTrial takes in a new round of a host. The experiment goes by the median of
// the hosts' clocks, so each host has one vote, however many processes or scrapes it sends.
func (c *Classifier) advanceTrial(h *host) {
	t, e := &c.trial, c.trial.current
	// By its second round, no timestamp of a host is left from before a restart.
	if h.round == 2 {
		h.startVote = h.clock()
	}
	t.roundsToVote--
	if !t.open() || t.roundsToVote > 0 {
		return
	}
	t.roundsToVote = len(c.hosts) / 4

	startInDoubt := e.State == ringstore.Starting || c.tick < t.startFixedAt
	starts, clocks := t.starts[:0], t.clocks[:0]
	for _, voter := range c.hosts {
		scrapedTwice := voter.round > 0 || voter.cadence > 0
		if scrapedTwice && c.tick-voter.heard <= grace && (voter.startVote != 0 || !startInDoubt) {
			starts, clocks = append(starts, voter.startVote), append(clocks, voter.clock())
		}
	}
	t.starts, t.clocks = starts, clocks
	if len(clocks) == 0 {
		return
	}
	if startInDoubt {
		c.confirmTrialStart(median(starts), h.timeout())
	}
	now := median(clocks)
	e.Seen = max(e.Seen, min(now, e.End))
	if now >= e.End {
		e.State, t.dirty = ringstore.Finished, true
		c.log.add(Event{Kind: ExperimentEnded, Name: e.Name})
	}
}

// confirmTrialStart moves the start if it is far from the hosts' vote. They can do so for
// some minutes, as the first hosts to be heard may be those with a wrong clock or a backlog.
func (c *Classifier) confirmTrialStart(vote, tolerance int64) {
	t, e := &c.trial, c.trial.current
	if abs(vote-e.Start) > tolerance {
		c.setTrialStart(vote)
	}
	if e.State == ringstore.Starting {
		e.State, t.dirty, t.startFixedAt = ringstore.Running, true, c.tick+tolerance
	}
}

// armOf enrols a process on first use. A stored arm outranks the hash, so that
// edited weights move nobody.
func (c *Classifier) armOf(p *process, now int64) int {
	if !c.trial.appliesTo(p.host, now) {
		return NoArm
	}
	if p.arm == 0 {
		arm := c.armByKey(p.ArmKey)
		if arm == NoArm {
			arm = c.armOfWorkload(p.WorkloadKey)
			record := &c.trial.current.Arms[arm]
			record.Processes++
			p.ArmKey, c.trial.dirty = record.Key, true
			c.markDirty(p)
		}
		p.arm = uint8(arm + 1)
	}
	return int(p.arm) - 1
}

func (c *Classifier) armOfWorkload(workloadKey uint64) int {
	if w, ok := c.workloads.Peek(workloadKey); ok {
		if arm := c.armByKey(w.ArmKey); arm != NoArm {
			return arm
		}
	}
	arm, lot := 0, int(mix(workloadKey^c.trial.salt)%c.trial.weights)
	for arms := c.cfg.Experiment.Arms; lot >= arms[arm].Weight; arm++ {
		lot -= arms[arm].Weight
	}
	return arm
}

func (c *Classifier) armByKey(key uint32) int {
	arms := c.trial.current.Arms[:len(c.cfg.Experiment.Arms)]
	return slices.IndexFunc(arms, func(a ringstore.Arm) bool { return a.Key == key })
}

// CountPoints adds to the totals of an arm.
func (c *Classifier) CountPoints(arm int, in, out int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// An ended experiment's arms need not be the configured ones.
	if e := c.trial.current; arm < len(e.Arms) && e.Arms[arm].Name == c.cfg.Experiment.Arms[arm].Name {
		e.Arms[arm].PointsIn += in
		e.Arms[arm].PointsOut += out
		c.trial.dirty = true
	}
}

// takeChanged returns copies of the started experiments, if any has changed since the last call.
func (t *trial) takeChanged() (all []ringstore.Experiment) {
	if !t.dirty {
		return nil
	}
	t.dirty = false
	for _, e := range t.all {
		if e.Start != 0 {
			all = append(all, cloneExperiment(e))
		}
	}
	return all
}

func cloneExperiment(e ringstore.Experiment) ringstore.Experiment {
	e.Arms = slices.Clone(e.Arms)
	return e
}
