// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// Stats is what telemetry shows. Levels cover the tracked processes that hold a
// place on a host which is not silent. Totals count from the start of the run.
type Stats struct {
	// Processes is a level, and Moves the total of moves into each ring.
	Processes, Moves [ringstore.Rings]int64
	// Causes has an entry for each rule, then one for each other ringstore.Reason.
	Causes                             []CauseStats
	Suspects                           int64
	Refused                            int64
	Evictions                          Evictions
	TrackedProcesses, TrackedWorkloads int64
	// Experiment is the configured one, once it has started.
	Experiment *ringstore.Experiment
}

// CauseStats covers the processes whose ring one rule or reason chose.
type CauseStats struct {
	// Processes and Spilled are levels, and Spills is a total.
	Processes, Spilled, Spills int64
}

// Evictions holds the totals of forgotten entries.
type Evictions struct {
	ProcessesForRoom, ProcessesForAge int64
	WorkloadsForRoom, WorkloadsForAge int64
}

// Stats returns a copy of the statistics.
func (c *Classifier) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.stats
	s.Causes = slices.Clone(s.Causes)
	s.TrackedProcesses, s.TrackedWorkloads = int64(c.young.Len()+c.old.Len()), int64(c.workloads.Len())
	if e := c.trial.current; e != nil && e.Start != 0 {
		s.Experiment = new(cloneExperiment(*e))
	}
	return s
}

func (c *Classifier) cause(p *process) int {
	if p.Reason == ringstore.ReasonRule {
		return int(p.rule)
	}
	return len(c.cfg.Rules) + int(p.Reason)
}

// counted reports whether a process is live.
func (p *process) counted() bool {
	return p.Present && !p.host.silent
}

// census adds a live process to the levels, or takes it out.
func (c *Classifier) census(p *process, n int64) {
	if !p.counted() {
		return
	}
	cause := &c.stats.Causes[c.cause(p)]
	cause.Processes += n
	c.stats.Processes[p.Ring] += n
	if p.Ring > p.Want {
		cause.Spilled += n
	}
	if p.Floors.Suspect != 0 {
		c.stats.Suspects += n
	}
}

func (c *Classifier) censusHost(h *host, n int64) {
	for _, p := range h.present {
		c.census(p, n)
	}
}
