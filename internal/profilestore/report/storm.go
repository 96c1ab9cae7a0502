// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	// minStorm is more requests than a receiver has in flight while it keeps up.
	minStorm = 20
	// stormSpan is how long before the end a sign of a storm still counts. It is the longest gap in a trace.
	stormSpan = 15 * time.Second
	// startUp is how long the components take to start their own goroutines.
	startUp = time.Second
)

// explainStorm reports whether the memory went to requests in flight.
// The suspects are those whose memory is on its way through the collector.
func (a *analysis) explainStorm(inTransit []suspect.Suspect, heapGrowth int64, queues []queue) bool {
	s := a.stormEvidence(inTransit)
	if !a.isStorm(s, inTransit, heapGrowth, queues) {
		return false
	}
	f := finding.Finding{Kind: finding.Storm, Count: s.requests.InFlight, Since: s.before.Time}
	// The memory that came after the last heap profile is the storm's too.
	f.Bytes = totalGrowth(inTransit) + max(a.grown-heapGrowth, 0)
	receivers := s.receivers
	if len(receivers) == 0 {
		for _, rise := range s.connected {
			receivers = append(receivers, rise.receiver)
		}
	}
	i := slices.IndexFunc(inTransit, func(s suspect.Suspect) bool { return s.Component.Kind == suspect.Receiver })
	if i >= 0 {
		f.Component = inTransit[i].Component
	}
	// The receivers' counters do not help here, since they count a request only once it is answered.
	if len(receivers) == 0 && i >= 0 {
		receivers = a.instancesBehind(f.Component, inTransit[i].Signal())
	} else if len(receivers) == 0 {
		receivers = slices.DeleteFunc(a.graph.Instances(""), func(i suspect.Instance) bool { return !a.listens(i) })
	}
	f.Instance, f.Candidates = named(receivers)
	if len(receivers) > 0 && !slices.ContainsFunc(receivers, func(r suspect.Instance) bool { return r.Component() != receivers[0].Component() }) {
		f.Component = receivers[0].Component()
	}
	for _, s := range inTransit {
		if s.Component.Kind != suspect.Exporter {
			a.blame(f, s)
		}
		a.entryOf(s).HeldDownstream = false
	}

	where := "a receiver"
	if f.Component != (suspect.Component{}) {
		where = describe(f.Component, f.Instance, f.Candidates)
	} else if len(f.Candidates) > 0 {
		where += " (" + orList(f.Candidates) + ")"
	}
	a.describeStorm(s)
	if a.Outcome == profilestore.Killed {
		a.Verdict = "The collector was killed during a storm of requests, most likely for its memory."
		a.addUnknown("In a storm, memory can go from the last sample to the limit before another is taken.")
	}
	switch {
	case s.requests.InFlight >= minStorm:
		a.addFinding(f, "Too many requests were in flight at %s: at least %d at once.%s", where, s.requests.InFlight, exportingNote(s.requests))
	case s.buffers >= minBlamedGrowth:
		a.addFinding(f, "Too many requests were in flight at %s: their bodies alone took %s.", where, text.Bytes(s.buffers))
	default:
		a.addFinding(f, "Most likely too many requests were in flight at %s: goroutines jumped from %d to %d, as when many clients connect at once.", where, s.before.Goroutines, s.after.Goroutines)
	}
	return true
}

func (a *analysis) isStorm(s storm, inTransit []suspect.Suspect, heapGrowth int64, queues []queue) bool {
	pressed := a.Outcome.Died() || a.underPressure()
	crowded := s.requests.InFlight >= minStorm
	if a.Outcome == profilestore.Crashed || a.Outcome == profilestore.FailedReload || !pressed && a.Outcome != "" {
		return false
	}
	if a.anyBlamed(inTransit) && a.heapShowsStorm(s, heapGrowth, queues) {
		return true
	}
	// The heap profiles lag, so they may show little of a storm.
	unexplained := 3*heapGrowth < a.grown || a.Outcome == profilestore.Killed && heapGrowth < a.faultSize()
	if last := a.heap.last.Memory; !last.Time.IsZero() && s.after.Goroutines-last.Goroutines >= 2*minStorm {
		// Whatever grew before, the clients came after the last heap profile.
		unexplained = unexplained || a.end.Usage-last.Usage >= max(notable, a.grown/4)
	}
	if !unexplained || !a.Outcome.Died() && a.grown < a.faultSize() {
		return false
	}
	jumped := !s.after.Time.IsZero()
	if crowded {
		// A gateway that is killed for another reason may always have had that many.
		return a.Outcome != profilestore.Killed || jumped
	}
	return jumped && a.onlyAStormFits(s)
}

// heapShowsStorm tells requests in flight from telemetry that a queue or a batch holds. Those hold
// decoded telemetry alone, as a request's body is garbage once it is decoded.
func (a *analysis) heapShowsStorm(s storm, heapGrowth int64, queues []queue) bool {
	inFlight := s.requests.InFlight
	// A storm takes the CPU from the exporters too, so their queues may be a little behind.
	farBehind := func(q queue) bool {
		return q.backend == finding.Failing || q.unit == "requests" && q.size > max(inFlight, 2*minStorm)
	}
	if slices.ContainsFunc(queues, farBehind) {
		return s.buffers >= max(minBlamedGrowth, heapGrowth/3)
	}
	if inFlight < minStorm {
		return s.buffers >= max(minBlamedGrowth, heapGrowth/4)
	}
	sudden := a.end.Time.Sub(a.onset) <= 2*stormSpan
	return s.buffers >= heapGrowth/10 || 2*s.requests.Exporting > inFlight || sudden && inFlight >= 3*minStorm
}

// onlyAStormFits judges a jump in goroutines for which no profile shows many requests in flight.
func (a *analysis) onlyAStormFits(s storm) bool {
	added := s.after.Goroutines - s.before.Goroutines
	profiled := a.goroutines.last.Total > s.before.Goroutines+added*3/4
	if profiled && (s.requests.InFlight == 0 || max(s.requests.Goroutines, s.requests.InFlight) < added/4) {
		// The new goroutines serve no requests.
		return false
	}
	grown := s.after.Usage - s.before.Usage
	if grown >= notable {
		// Goroutines that leak take their memory as stacks, and those of a storm take it on the heap.
		return s.after.Runtime-s.before.Runtime >= grown/2 && s.after.Stacks-s.before.Stacks < grown/8
	}
	// The kill came before a sample of the memory that the clients took.
	return a.Outcome == profilestore.Killed && added >= 5*minStorm && s.before.Time.Sub(a.loadAtEnd().At) >= startUp
}

func (a *analysis) describeStorm(s storm) {
	requests := a.goroutines.last.Requests
	for _, receiver := range s.receivers {
		a.addEvidence("%s had %s in flight and %d goroutines%s.", receiver.ID, text.Count(requests[receiver.ID].InFlight, "request"), requests[receiver.ID].Goroutines, atTime(a.goroutines.last.Time))
	}
	for _, rise := range s.connected {
		a.addEvidence("Connections to %s rose from %d to %d.", rise.receiver.ID, rise.from, rise.to)
	}
	if s.buffers >= noise {
		a.addEvidence("Requests that were not yet decoded took %s of the heap.", text.Bytes(s.buffers))
	}
	if !s.after.Time.IsZero() {
		a.addEvidence("Goroutines rose from %d to %d within %s, and memory from %s to %s.", s.before.Goroutines, s.after.Goroutines,
			text.Duration(max(s.after.Time.Sub(s.before.Time), time.Second)), text.Bytes(s.before.Usage), text.Bytes(s.after.Usage))
	}
	if s.requests.InFlight < minStorm {
		a.addUnknown("No goroutine profile shows the height of the storm, so the number of its requests is unknown.")
	}
}

func exportingNote(r suspect.Requests) string {
	if 2*r.Exporting <= r.InFlight {
		return ""
	}
	return fmt.Sprintf(" %d of them were waiting for an exporter.", r.Exporting)
}

// listens reports whether an instance is a receiver that clients send to.
func (a *analysis) listens(i suspect.Instance) bool {
	return i.Kind == suspect.Receiver && (a.config.Has(i.Section()+"::protocols") || a.config.Has(i.Section()+"::endpoint"))
}
