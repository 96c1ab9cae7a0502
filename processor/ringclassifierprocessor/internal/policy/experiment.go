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
	// votes is the lead of the timestamps that confirm the start or the end. No
	// single timestamp decides either.
	votes int64
	dirty bool
}

// beginTrial matches the configured experiment with the stored ones.
func (c *Classifier) beginTrial(stored []ringstore.Experiment) {
	t, cfg := &c.trial, c.cfg.Experiment
	before := t.current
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

func (t *trial) appliesAt(now int64) bool {
	return t.open() && (now < t.current.End || t.current.State == ringstore.Starting)
}

// voteOnTrial moves the experiment's clock. The cadence is zero at a first sighting.
func (c *Classifier) voteOnTrial(now, cadence int64) {
	t := &c.trial
	if !t.open() {
		return
	}
	e := t.current
	switch near := e.Start != 0 && max(now-e.Start, e.Start-now) <= max(hour, 4*cadence); {
	case e.State == ringstore.Running && now < e.End:
		t.votes, e.Seen = max(t.votes-1, 0), max(e.Seen, now)
	case e.State == ringstore.Running:
		if t.votes++; cadence != 0 && t.votes > c.stats.present()/2 {
			e.State, t.dirty = ringstore.Finished, true
			c.log.add(Event{Kind: ExperimentEnded, Name: e.Name})
		}
	case near && cadence != 0:
		e.State, t.votes, t.dirty = ringstore.Running, 0, true
	case near:
		t.votes++
	case t.votes > 0:
		t.votes--
	default:
		e.Start, e.Seen, e.End = now, now, now+int64(c.cfg.Experiment.Duration)
	}
}

// armOf enrols a process on first use. A stored arm outranks the hash, so that
// edited weights move nobody.
func (c *Classifier) armOf(p *process, now int64) int {
	if !c.trial.appliesAt(now) {
		return NoArm
	}
	if p.arm == 0 {
		arm := c.armByKey(p.ArmKey)
		if arm == NoArm {
			arm = c.armOfStranger(p.WorkloadKey, now)
			record := &c.trial.current.Arms[arm]
			record.Processes++
			p.ArmKey, c.trial.dirty = record.Key, true
			c.markDirty(p)
		}
		p.arm = uint8(arm + 1)
	}
	return int(p.arm) - 1
}

func (c *Classifier) armOfStranger(workloadKey uint64, now int64) int {
	if !c.trial.appliesAt(now) {
		return NoArm
	}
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
