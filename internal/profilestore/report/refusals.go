// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/advice"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// explainLimiter returns a sentence on what memory_limiter refused, or "" if it refused nothing.
func (a *analysis) explainLimiter() string {
	latest, seen := a.latestSnapshot(profilestore.TriggerLimiter)
	refused := a.refusedBy(profilestore.LimiterRefused)
	if !seen && refused.total == 0 {
		return ""
	}
	sentence := "memory_limiter refused data"
	if seen {
		sentence += inUse(latest.Memory)
		a.addEvidence("At %s, %s.", timestamp(latest.Time), sentence)
	}
	sentence += "."
	if refused.total > 0 {
		sentence += fmt.Sprintf(" It refused at least %s in this run.", andList(refused.amounts))
		a.addEvidence("By %s, %s had refused %s. An item that its sender tries again counts each time.", timestamp(a.metrics.Read), andList(idsOf(refused.processors())), andList(refused.amounts))
	} else {
		a.addUnknown("No reading of the collector's own metrics shows how much memory_limiter refused: see the receivers' refused counters.")
	}
	if !a.graph.Known() {
		a.addUnknown("The store holds no config, so memory_limiter's own limits are unknown.")
	}
	// The advice is a percentage of the limit, which would be too much if the only limit is the whole host's memory.
	if seen && advice.LimiterIsLow(latest.Memory.Usage, latest.Memory.Limit) && a.stored.Limit.Source != profilestore.LimitHost {
		f := finding.Finding{Kind: finding.Limiter, Component: suspect.MemoryLimiter, Count: refused.total, Since: latest.Time}
		limiters := refused.processors()
		if len(limiters) == 0 {
			limiters = a.instancesOf(suspect.MemoryLimiter, "")
		}
		f.Instance, f.Candidates = named(limiters)
		a.addFinding(f, "%s", sentence)
	}
	return sentence
}

// explainAdmission returns a sentence on what admission turned away, or "" if it turned away nothing.
func (a *analysis) explainAdmission() string {
	latest, seen := a.latestSnapshot(profilestore.TriggerAdmission)
	refused := a.refusedBy(profilestore.AdmissionRefused)
	var sentence string
	switch {
	case seen && refused.total > 0:
		sentence = fmt.Sprintf("admission stopped taking requests%s, and refused at least %s in this run.", inUse(latest.Memory), andList(refused.amounts))
	case seen:
		sentence = fmt.Sprintf("admission stopped taking requests%s.", inUse(latest.Memory))
	case refused.total > 0:
		sentence = fmt.Sprintf("admission refused at least %s in this run.", andList(refused.amounts))
	}
	if seen {
		a.addEvidence("The snapshot of %s was taken because admission had begun to refuse requests.", timestamp(latest.Time))
	}
	return sentence
}

func (a *analysis) latestSnapshot(trigger profilestore.Trigger) (profilestore.Snapshot, bool) {
	for _, s := range slices.Backward(a.stored.Snapshots) {
		if s.Trigger == trigger && hasDetails(s) {
			return s, true
		}
	}
	return profilestore.Snapshot{}, false
}

// inUse is a phrase such as " with 128 MiB in use, 25% of the limit".
func inUse(memory profilestore.Sample) string {
	phrase := " with " + text.Bytes(memory.Usage) + " in use"
	if memory.Limit > 0 {
		phrase += ", " + shareOfLimit(memory.Usage, memory.Limit)
	}
	return phrase
}

// refusals sums a counter over the whole run.
type refusals struct {
	total int64
	// amounts has a phrase for each signal, such as "12 spans".
	amounts []string
	ids     []string
}

func (a *analysis) refusedBy(metric profilestore.Metric) refusals {
	var r refusals
	for _, unit := range []struct{ signal, item string }{
		{"traces", "span"}, {"metrics", "data point"}, {"logs", "log record"}, {"profiles", "sample"}, {"", "request"},
	} {
		var count int64
		for _, series := range a.metrics.Select(metric) {
			if rise := series.Increase(time.Time{}); series.Signal == unit.signal && rise > 0 {
				// Far beyond any true count, this keeps the sums of a damaged file from overflowing.
				count += min(rise, 1<<50)
				r.ids = addOnce(r.ids, series.Instance)
			}
		}
		if count > 0 {
			r.total += count
			r.amounts = append(r.amounts, text.Count(count, unit.item))
		}
	}
	return r
}

func (r refusals) processors() []suspect.Instance {
	var instances []suspect.Instance
	for _, id := range r.ids {
		instances = append(instances, suspect.Instance{Kind: suspect.Processor, ID: id})
	}
	return instances
}
