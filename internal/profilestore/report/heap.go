// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	maxSuspects  = 10
	maxFunctions = 5

	// noise is the least growth that is shown, as the runtime samples only one allocation in every 512 KiB.
	noise = 1 << 20
	// minBlamedGrowth is the least growth for which a component is named as a cause.
	minBlamedGrowth = 8 << 20
	// notable is more than the memory of an idle collector moves by.
	notable = 32 << 20
)

// faultSize is the least growth of the heap that is a fault in a collector under no pressure.
func (a *analysis) faultSize() int64 {
	// A limit may be all the memory of a large host.
	const always = 256 << 20
	return min(max(notable, a.LimitBytes/10), always)
}

// explainHeap ranks the components by their growth, and blames those whose growth is a fault.
func (a *analysis) explainHeap() {
	a.describeHeapProfiles()
	ranked := suspect.Rank(a.heap.base.Sums, a.heap.last.Sums, noise)
	total := totalGrowth(ranked)
	ranked = ranked[:min(len(ranked), maxSuspects)]
	pressed := outOfMemory(a.Outcome) || a.underPressure()
	serious := pressed || a.trend || total >= a.faultSize()
	least := max(minBlamedGrowth, a.grown/10)
	if !outOfMemory(a.Outcome) && !a.trend {
		// A busy moment leaves pools of buffers and connections behind.
		least = max(least, min(notable, a.LimitBytes/10))
	}

	queues := a.queuesBehind(ranked)
	var passed, buffered, stateful []suspect.Suspect
	for _, s := range ranked {
		entry := newSuspect(s, total)
		entry.Blamed = serious && s.Growth >= max(least, ranked[0].Growth/4)
		entry.HeldDownstream = heldDownstream(s, len(queues) > 0)
		if !entry.HeldDownstream {
			entry.Instance, entry.Candidates = named(a.instancesOf(s.Component, ""))
		}
		a.Suspects = append(a.Suspects, entry)
		switch {
		case entry.HeldDownstream:
			passed = append(passed, s)
		case s.Buffers > 0 && 2*(s.Passed+s.Buffers) > s.Growth:
			buffered = append(buffered, s)
		default:
			stateful = append(stateful, s)
		}
	}
	for _, s := range stateful {
		if a.entryOf(s).Blamed {
			a.explainState(s, total)
		}
	}
	inTransit := slices.Concat(passed, buffered)
	if a.explainStorm(inTransit, total, queues) {
		return
	}
	held := a.anyBlamed(passed) && a.explainHeld(passed, stateful, queues, pressed || a.trend || a.Outcome == "")
	// Telemetry is on its way through any busy collector, so with no finding it is no fault.
	for _, s := range inTransit {
		entry := a.entryOf(s)
		entry.Blamed = entry.Blamed && entry.HeldDownstream && held
	}
}

func (a *analysis) anyBlamed(suspects []suspect.Suspect) bool {
	return slices.ContainsFunc(suspects, func(s suspect.Suspect) bool { return a.entryOf(s).Blamed })
}

func (a *analysis) describeHeapProfiles() {
	base, last := a.heap.base, a.heap.last
	switch {
	case last.path == "":
		a.addUnknown("There is no readable heap profile, so no component can be named for its memory.")
		return
	case base.path == "":
		a.addUnknown("There is one readable heap profile, so the suspects show all the live heap that they allocated, not what they gained.")
	default:
		a.addEvidence("The heap profile went from %s%s to %s%s.", text.Bytes(base.Total), atTime(base.Time), text.Bytes(last.Total), atTime(last.Time))
	}
	if outOfMemory(a.Outcome) && !last.ForcedGC {
		a.addUnknown("No garbage collection was forced before the last heap profile, so it may miss the newest allocations.")
	}
	if later := a.end.Usage - last.Memory.Usage; hasDetails(last.Snapshot) && later > max(notable, a.LimitBytes/10) {
		a.addUnknown("Memory grew by another %s after the last heap profile, and no profile shows that part.", text.Bytes(later))
	}
}

// explainState blames a component for memory that it keeps for itself.
func (a *analysis) explainState(s suspect.Suspect, total int64) {
	f := a.stateFinding(s)
	who := upperFirst(describe(s.Component, f.Instance, f.Candidates))
	if a.heap.base.path == "" {
		a.addFinding(f, "%s held %s, %s of the heap.", who, text.Bytes(s.Growth), percent(s.Growth, a.heap.last.Total))
		return
	}
	a.addFinding(f, "%s grew by %s%s, %s of the heap's growth.", who, text.Bytes(s.Growth), a.heap.period(), percent(s.Growth, total))
}

// stateFinding also gives the suspect's entry the instance that it finds.
func (a *analysis) stateFinding(s suspect.Suspect) finding.Finding {
	f := finding.Finding{Kind: finding.State, Component: s.Component, Bytes: s.Growth, Functions: functionNames(s)}
	f.Instance, f.Candidates = named(a.whichKeeps(s))
	a.blame(f, s)
	return f
}

// blame puts the instance of a finding on the entries of the suspects whose memory it explains.
func (a *analysis) blame(f finding.Finding, suspects ...suspect.Suspect) {
	for _, s := range suspects {
		entry := a.entryOf(s)
		entry.Instance = f.Instance
		entry.Candidates = f.Candidates
	}
}

// entryOf takes one of the suspects that explainHeap has listed.
func (a *analysis) entryOf(s suspect.Suspect) *Suspect {
	return &a.Suspects[slices.IndexFunc(a.Suspects, func(entry Suspect) bool { return entry.component == s.Component })]
}

func newSuspect(s suspect.Suspect, total int64) Suspect {
	entry := Suspect{
		Component:   text.Printable(s.Component.Name),
		Title:       text.Printable(s.Component.Title()),
		Function:    text.Printable(s.Functions[0].Name),
		GrowthBytes: s.Growth,
		InUseBytes:  s.InUse,
		Share:       float64(s.Growth) / float64(total),
		component:   s.Component,
	}
	for i, f := range s.Functions[:min(len(s.Functions), maxFunctions)] {
		if i == 0 || f.Growth >= noise {
			entry.Functions = append(entry.Functions, Function{text.Printable(f.Name), f.Growth})
		}
	}
	return entry
}

func functionNames(s suspect.Suspect) []string {
	var names []string
	for _, f := range s.Functions[:min(len(s.Functions), maxFunctions)] {
		names = append(names, text.Printable(f.Name))
	}
	return names
}

func totalGrowth(suspects []suspect.Suspect) int64 {
	var total int64
	for _, s := range suspects {
		total += s.Growth
	}
	return total
}
