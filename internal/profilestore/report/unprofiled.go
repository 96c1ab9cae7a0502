// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"cmp"
	"fmt"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// This file explains the memory that no heap profile shows.

func (a *analysis) explainGoroutines() {
	const minLeak = 1000
	base, last := a.goroutines.base, a.goroutines.last
	// The clients of a storm have goroutines too.
	if len(a.samples) == 0 || a.found(finding.Storm) {
		return
	}
	// The samples count them even when there was no room for a profile.
	from := cmp.Or(base.Memory.Goroutines, a.samples[0].Goroutines)
	to := a.end.Goroutines
	if to-from < max(minLeak, from) {
		return
	}
	a.goroutineLeak = true
	f := finding.Finding{Kind: finding.Goroutines, Bytes: a.Memory[partStacks].GrowthBytes, Count: to}
	sentence := fmt.Sprintf("Goroutines grew from %d to %d", from, to)
	if ranked := suspect.Rank(base.Sums, last.Sums, minLeak/10); len(ranked) > 0 {
		top := ranked[0]
		f.Component = top.Component
		f.Functions = functionNames(top)
		where := top.Component.Title()
		for origin, growth := range top.Origins {
			if origin.Label.ID != "" && 2*growth > top.Growth {
				f.Component = origin.Label.Component()
				f.Instance = text.Printable(origin.Label.ID)
			}
		}
		if f.Instance != "" {
			where += ", started by " + f.Instance
		}
		sentence += fmt.Sprintf("; the last profile has %d more of them in %s (%s)", top.Functions[0].Growth, shortName(top.Functions[0].Name), where)
	} else {
		a.addUnknown("No goroutine profile shows the new goroutines, so their component is unknown.")
	}
	a.addEvidence("%s. Their stacks grew by %s.", sentence, text.Bytes(f.Bytes))
	a.addUnknown("Goroutine stacks are in no heap profile, so the suspects' sizes leave them out.")
	a.addFinding(f, "%s.", sentence)
}

func (a *analysis) explainRest() {
	if len(a.Memory) == 0 {
		return
	}
	large := max(a.faultSize(), a.grown/3)
	if grown := a.Memory[partOutsideGo].GrowthBytes; grown >= large {
		a.addEvidence("Memory that Go does not manage grew by %s, and the Go heap by %s.", text.Bytes(grown), text.Bytes(a.Memory[partHeap].GrowthBytes))
		a.addUnknown("Mapped files and cgo are in no Go profile, so the component behind the growth outside the heap is unknown.")
		a.addFinding(finding.Finding{Kind: finding.OutsideHeap, Bytes: grown}, "Memory grew by %s outside the Go heap, where no profile can name a component.", text.Bytes(grown))
	}
	if grown := a.Memory[partOutsideProcess].GrowthBytes; grown >= large {
		a.addUnknown("The limit also covers other processes, tmpfs and kernel memory, which the collector cannot profile.")
		a.addFinding(finding.Finding{Kind: finding.OutsideProcess, Bytes: grown}, "Memory under the same limit grew by %s outside the collector's process.", text.Bytes(grown))
	}
	if !outOfMemory(a.Outcome) || a.LimitBytes <= 0 {
		return
	}
	last := a.heap.last
	spare := last.Memory.Runtime - last.Memory.Stacks - last.Total
	if last.ForcedGC && last.GoMemLimit == 0 && spare > a.LimitBytes/3 {
		a.addEvidence("GOMEMLIMIT was not set, and Go kept %s beyond what was in use.", text.Bytes(spare))
		// It has no Bytes, as garbage is in proportion to whatever else fills the heap, and so never the first cause.
		a.addFinding(finding.Finding{Kind: finding.Garbage}, "Go kept %s that was no longer in use.", text.Bytes(spare))
	}
	if len(a.Findings) > 0 || a.heap.base.path == "" || a.grown >= a.LimitBytes/5 {
		return
	}
	switch others := a.Memory[partOutsideProcess].Bytes; {
	case others > a.end.RSS:
		a.addFinding(finding.Finding{Kind: finding.OutsideProcess, Bytes: others}, "Others under the same limit held %s, and the collector only %s.", text.Bytes(others), text.Bytes(a.end.RSS))
	case 2*a.end.Usage >= a.LimitBytes:
		a.addFinding(finding.Finding{Kind: finding.NoGrowth}, "Memory was close to the limit from the start, and no component grew much.")
	}
}

// explainSurroundings returns sentences on swap and on other processes in the cgroup, where those bear on the end.
func (a *analysis) explainSurroundings() []string {
	var sentences []string
	if a.end.Swap >= notable {
		sentences = append(sentences, fmt.Sprintf("Another %s of the collector was in swap.", text.Bytes(a.end.Swap)))
	}
	if kills := a.stored.OOMKillsSurvived; kills > 0 {
		sentences = append(sentences, fmt.Sprintf("While it ran, the kernel killed %s in its cgroup for lack of memory.", text.Count(kills, "neighbour")))
	}
	return sentences
}
