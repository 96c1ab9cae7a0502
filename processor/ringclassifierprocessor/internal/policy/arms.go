// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/experiment"

// clockSample is how many of its processes tell a host's time.
const clockSample = 9

// Experiments returns the records of the experiments.
func (c *Classifier) Experiments() *experiment.Tracker { return c.experiments }

func (c *Classifier) rings(arm int) *Rings {
	if arm == NoArm {
		return &c.cfg.Rings
	}
	return &c.cfg.ArmRings[arm]
}

// armOf enrols a process on first use. One with a stored arm keeps it, so that edited weights move nobody.
func (c *Classifier) armOf(p *Process, now int64) int {
	if !c.experiments.AppliesAt(now, p.host.firstSeen) {
		return NoArm
	}
	if !p.enrolled {
		arm := c.experiments.ArmByKey(p.ArmKey)
		if arm == NoArm {
			arm = c.armOfWorkload(p.WorkloadKey)
			p.ArmKey = c.experiments.Enrol(arm)
			c.listener.ProcessChanged(p)
		}
		p.arm = uint8(arm)
		p.enrolled = true
	}
	return int(p.arm)
}

func (c *Classifier) armOfWorkload(workloadKey uint64) int {
	if w := c.Workload(workloadKey); w != nil {
		if arm := c.experiments.ArmByKey(w.ArmKey); arm != NoArm {
			return arm
		}
	}
	return c.experiments.Draw(workloadKey)
}

// advanceExperiment takes in a new round of a host, and lets all hosts vote on the time if that is due.
func (c *Classifier) advanceExperiment(h *Host) {
	// Until its second round, a host may still have timestamps from before a restart.
	if h.round == 2 {
		h.startVote = h.clock()
	}
	if !c.experiments.NoteRound(len(c.hosts)) {
		return
	}
	c.votes = c.votes[:0]
	for _, voter := range c.hosts {
		scrapedTwice := voter.round > 0 || voter.cadence > 0
		if scrapedTwice && c.tick-voter.heardAt <= grace {
			c.votes = append(c.votes, experiment.Vote{Start: voter.startVote, Now: voter.clock()})
		}
	}
	if c.experiments.CountVotes(c.votes, c.tick, h.timeout()) {
		c.log.add(Event{Kind: ExperimentEnded, Name: c.cfg.Experiment.Name})
	}
}

// clock is the host's own time: the median of some of its processes, so that no single one moves it.
func (h *Host) clock() int64 {
	n := min(len(h.present), clockSample)
	if n == 0 {
		return h.roundAt
	}
	var times [clockSample]int64
	for i := range n {
		times[i] = h.present[i*len(h.present)/n].Seen
	}
	return experiment.Median(times[:n])
}
