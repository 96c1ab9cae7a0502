// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// maxLeakEvents bounds the leaks logged in an hour. Telemetry counts them all.
	maxLeakEvents = 100
	maxExamples   = 5
)

// EventKind says what an Event is about.
type EventKind uint8

// The kinds of event.
const (
	// RuleSpilled comes once for each rule, and RingSpilled once for each ring.
	RuleSpilled EventKind = iota
	RingSpilled
	LeakSuspected
	ExperimentEnded
	// TableFull and SeveralSenders come once.
	TableFull
	SeveralSenders
)

// Event is something worth a log line. Each kind fills the fields that it has.
type Event struct {
	Kind EventKind
	// Name is that of the rule or the experiment.
	Name                    string
	Host, Workload, Process string
	Ring                    uint8
	Budget                  int
	// Matches counts the rule's processes on the host. Examples names their commonest workloads.
	Matches  int
	Examples []string
	// Bytes is the memory of a suspect, and Growth its rise in a second.
	Bytes, Growth float64

	host *host
	rule int32
}

type eventLog struct {
	// waiting lets Events skip the lock.
	waiting atomic.Bool
	events  []Event
	// spillSaid has an entry for each rule, then one for each ring.
	spillSaid             []bool
	fullSaid, sendersSaid bool
	leaks                 int
	leaksSince            int64
}

func (l *eventLog) add(e Event) {
	l.events = append(l.events, e)
	l.waiting.Store(true)
}

// Events returns what has happened since the last call.
func (c *Classifier) Events() []Event {
	if !c.log.waiting.Swap(false) {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	events := c.log.events
	c.log.events = nil
	for i := range events {
		if e := &events[i]; e.Kind == RuleSpilled {
			e.Matches, e.Examples = e.host.matches(e.rule)
		}
	}
	return events
}

func (h *host) matches(rule int32) (n int, examples []string) {
	counts := map[string]int{}
	for _, p := range h.present {
		if p.rule == rule {
			counts[p.workload]++
			n++
		}
	}
	examples = slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b))
	})
	return n, examples[:min(len(examples), maxExamples)]
}

// logSpill reports a spilled process, unless a handover is about to give it a place.
func (c *Classifier) logSpill(p *process) {
	kind, said := RingSpilled, len(c.cfg.Rules)+int(p.Want)
	if p.Reason == ringstore.ReasonRule {
		kind, said = RuleSpilled, int(p.rule)
	}
	if c.log.spillSaid[said] {
		return
	}
	budget := c.cfg.Budgets[p.Want]
	if p.OverRule {
		budget = c.cfg.Rules[p.rule].Budget
	} else if holders, waiters := p.host.rings[p.Want].ahead(c.rank(p)); holders+waiters < budget {
		return
	}
	c.log.spillSaid[said] = true
	c.log.add(Event{Kind: kind, Name: c.ruleName(p), Host: p.host.name, Ring: p.Want, Budget: budget, host: p.host, rule: p.rule})
}

func (c *Classifier) logFull(h *host) {
	if !c.log.fullSaid {
		c.log.fullSaid = true
		c.log.add(Event{Kind: TableFull, Host: h.name})
	}
}

func (c *Classifier) logSeveralSenders(p *process) {
	if !c.log.sendersSaid {
		c.log.sendersSaid = true
		c.log.add(Event{Kind: SeveralSenders, Host: p.host.name, Workload: p.workload, Process: p.instance})
	}
}

func (c *Classifier) logLeak(p *process) {
	if c.tick-c.log.leaksSince >= hour {
		c.log.leaks, c.log.leaksSince = 0, c.tick
	}
	if c.log.leaks++; c.log.leaks <= maxLeakEvents {
		c.log.add(Event{
			Kind: LeakSuspected, Host: p.host.name, Workload: p.workload, Process: p.instance,
			Bytes: float64(p.Memory.Bytes), Growth: float64(p.Floors.Growth),
		})
	}
}
