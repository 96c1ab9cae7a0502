// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	maxSuspects  = 10
	maxFunctions = 5

	// The runtime samples one allocation in every 512 KiB, so less than noise means nothing.
	noise = 1 << 20
	// A component is blamed from minBlame on. A healthy collector's memory moves by up to notable.
	minBlame = 8 << 20
	notable  = 32 << 20
)

var verdicts = map[profilestore.Outcome]string{
	profilestore.Running:   "The collector is running.",
	profilestore.Clean:     "The collector shut down cleanly.",
	profilestore.Crashed:   "The collector crashed.",
	profilestore.OOMKilled: "The collector ran out of memory, and the kernel killed it.",
	profilestore.LikelyOOM: "The collector most likely ran out of memory and was killed.",
	profilestore.Killed:    "The collector was killed, with no sign that memory was the reason.",
}

// analysis is a Run in the making.
type analysis struct {
	Run
	stored           *profilestore.Run
	heap, goroutines diff
	// end is the memory to explain, and grown is how far it is above the baseline's.
	end   profilestore.Sample
	grown int64
	// causes are candidates for Run.Cause.
	causes []cause
	// goroutineLeak says that goroutines piled up.
	goroutineLeak bool
}

type cause struct {
	bytes    int64
	sentence string
}

// Analyze explains one run. It reads four profiles, one after another, and
// more only in place of damaged ones, which it names in Problems.
func Analyze(store *profilestore.Store, run *profilestore.Run, at Location) Run {
	peak := run.Peak()
	a := analysis{Run: Run{
		ID: run.ID, Outcome: run.Outcome, Verdict: verdicts[run.Outcome],
		Service: text.Printable(run.Service.Name), Host: text.Printable(run.Host),
		Started: run.Started.UTC(), LastSeen: run.LastSeen().UTC(),
		PeakBytes: peak.Usage, LimitBytes: cmp.Or(run.Limit.Bytes, peak.Limit), LimitSource: text.Printable(string(run.Limit.Source)),
		Suspects: []Suspect{}, Memory: []Part{}, Evidence: []string{}, Unknowns: []string{}, Advice: []Advice{}, Problems: []Problem{},
		Traceback: printableTraceback(run.Traceback),
		samples:   run.Samples(), snapshots: snapshotTimes(run),
	}, stored: run}
	for _, sentence := range run.Evidence {
		a.observe("%s", sentence)
	}
	for _, p := range run.Problems {
		a.Problems = append(a.Problems, NewProblem(p.Path, p.Err))
	}
	if run.Outcome == profilestore.LikelyOOM || run.Outcome == profilestore.Killed {
		a.cannotKnow("A killed process is not told who killed it: a failed liveness probe, an eviction or a power cut leaves the same traces.")
	}

	a.read(store)
	a.explainHeap()
	a.explainGoroutines()
	a.explainRest()
	a.conclude()
	a.explainCrash()
	a.explainLimiter()
	a.troubled = len(a.causes) > 0 || len(a.Advice) > 0
	a.Commands = a.commands(at)
	return a.Run
}

func (a *analysis) observe(format string, args ...any) {
	a.Evidence = addOnce(a.Evidence, text.Printable(fmt.Sprintf(format, args...)))
}

func (a *analysis) cannotKnow(format string, args ...any) {
	a.Unknowns = addOnce(a.Unknowns, text.Printable(fmt.Sprintf(format, args...)))
}

func (a *analysis) blame(bytes int64, format string, args ...any) {
	a.causes = append(a.causes, cause{bytes, text.Printable(fmt.Sprintf(format, args...))})
}

func (a *analysis) advise(cause string) {
	if advice, ok := adviceFor(cause); ok {
		a.Advice = addOnce(a.Advice, advice)
	}
}

func addOnce[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (a *analysis) read(store *profilestore.Store) {
	run := *a.stored
	samples := a.samples
	if len(samples) > 0 {
		a.end = samples[len(samples)-1]
	}
	if height, ok := pastIncident(&run); ok {
		run.Snapshots = slices.DeleteFunc(slices.Clone(run.Snapshots), func(s profilestore.Snapshot) bool { return s.Seq > height.Seq })
		a.end = height.Memory
		a.observe("Memory fell again after %s, so this report describes that moment.", stamp(height.Time))
	}
	var heapProblems, goroutineProblems []Problem
	a.heap, heapProblems = readDiff(store, run, profilestore.Heap)
	a.goroutines, goroutineProblems = readDiff(store, run, profilestore.Goroutine)
	a.Problems = append(append(a.Problems, heapProblems...), goroutineProblems...)
	if len(samples) == 0 {
		return
	}
	from := a.heap.base.Memory
	if from.Time.IsZero() {
		from = samples[0]
	}
	a.Memory = splitMemory(from, a.end)
	a.grown = a.end.Usage - from.Usage
}

func (a *analysis) explainHeap() {
	base, last := a.heap.base, a.heap.last
	switch {
	case last.path == "":
		a.cannotKnow("The run left no readable heap profile, so no component can be named.")
		return
	case base.path == "":
		a.cannotKnow("The run left one readable heap profile, so the suspects show all that they held, not what they gained.")
	default:
		a.observe("The heap profile grew from %s at %s to %s at %s.", text.Bytes(base.Total), stamp(base.Time), text.Bytes(last.Total), stamp(last.Time))
	}
	if outOfMemory(a.Outcome) && !last.ForcedGC {
		a.cannotKnow("No garbage collection was forced before the last heap profile, so it may miss the newest allocations.")
	}
	if later := a.end.Usage - last.Memory.Usage; measured(last.Snapshot) && later > max(notable, a.LimitBytes/10) {
		a.cannotKnow("Memory grew by another %s after the last heap profile, and no profile shows that part.", text.Bytes(later))
	}

	ranked := suspect.Rank(base.Tally, last.Tally, noise)
	var total int64
	for _, s := range ranked {
		total += s.Growth
	}
	serious := outOfMemory(a.Outcome) || total >= notable || slices.ContainsFunc(a.stored.Snapshots, memoryPressure)
	var blamed []suspect.Suspect
	for _, s := range ranked[:min(len(ranked), maxSuspects)] {
		a.Suspects = append(a.Suspects, newSuspect(s))
		if serious && s.Growth >= max(minBlame, ranked[0].Growth/4, a.grown/10) {
			blamed = append(blamed, s)
		}
	}
	for _, s := range blamed {
		if heldDownstream(s) {
			a.explainHeld(s, blamed)
			continue
		}
		a.blame(s.Growth, "%s grew by %s%s, %s of the heap's growth.", subject(s.Component), text.Bytes(s.Growth), a.heap.period(), percent(s.Growth, total))
		a.advise(s.Component.Name)
		if s.Component.Kind != suspect.Library && s.Component.Kind != suspect.Telemetry {
			a.cannotKnow("A profile names code, not config: if the config has several components of one type, it does not say which.")
		}
	}
}

func newSuspect(s suspect.Suspect) Suspect {
	entry := Suspect{
		Component: text.Printable(s.Component.Name), Title: text.Printable(s.Component.Title()), Function: text.Printable(s.Functions[0].Name),
		GrowthBytes: s.Growth, InUseBytes: s.InUse, HeldDownstream: heldDownstream(s),
	}
	for i, f := range s.Functions[:min(len(s.Functions), maxFunctions)] {
		if i == 0 || f.Growth >= noise {
			entry.Functions = append(entry.Functions, Function{text.Printable(f.Name), f.Growth})
		}
	}
	return entry
}

// subject starts a sentence with the component.
func subject(c suspect.Component) string {
	title := c.Title()
	if c.Kind == suspect.Queue || c.Kind == suspect.Telemetry {
		return strings.ToUpper(title[:1]) + title[1:]
	}
	return "The " + title
}

func (a *analysis) explainGoroutines() {
	const minLeak = 1000
	base, last := a.goroutines.base, a.goroutines.last
	samples := a.samples
	if len(samples) == 0 {
		return
	}
	// The samples count them even when there was no room for a profile.
	from, to := cmp.Or(base.Memory.Goroutines, samples[0].Goroutines), a.end.Goroutines
	if to-from < max(minLeak, from) {
		return
	}
	a.goroutineLeak = true
	sentence := fmt.Sprintf("Goroutines grew from %d to %d", from, to)
	if ranked := suspect.Rank(base.Tally, last.Tally, minLeak/10); len(ranked) > 0 {
		f := ranked[0].Functions[0]
		sentence += fmt.Sprintf("; the last profile has %d more of them in %s (%s)", f.Growth, shortName(f.Name), ranked[0].Component.Title())
	} else {
		a.cannotKnow("No goroutine profile shows the new goroutines, so their component is unknown.")
	}
	stacks := a.Memory[partStacks].GrowthBytes
	a.observe("%s. Their stacks grew by %s.", sentence, text.Bytes(stacks))
	a.cannotKnow("Goroutine stacks are in no heap profile, so the suspects' sizes leave them out.")
	// What the goroutines hold on the heap is a symptom, so their stacks count double.
	a.blame(2*stacks, "%s.", sentence)
	a.advise(causeGoroutines)
}

// explainRest covers the memory that no profile shows.
func (a *analysis) explainRest() {
	if len(a.Memory) == 0 {
		return
	}
	large := max(notable, a.grown/3)
	if grown := a.Memory[partOutsideGo].GrowthBytes; grown >= large {
		a.observe("Resident memory that Go does not manage grew by %s, and the Go heap by %s.", text.Bytes(grown), text.Bytes(a.Memory[partHeap].GrowthBytes))
		a.cannotKnow("Mapped files and cgo are in no Go profile, so the component behind the growth outside the heap is unknown.")
		a.blame(grown, "Memory grew by %s outside the Go heap, where no profile can name a component.", text.Bytes(grown))
		a.advise(causeOutsideHeap)
	}
	if grown := a.Memory[partOutsideProcess].GrowthBytes; grown >= large {
		a.cannotKnow("The limit also covers other processes, tmpfs and kernel memory, which the collector cannot profile.")
		a.blame(grown, "Memory under the same limit grew by %s outside the collector's process.", text.Bytes(grown))
		a.advise(causeNeighbours)
	}
	if !outOfMemory(a.Outcome) || a.LimitBytes <= 0 {
		return
	}
	last := a.heap.last
	if spare := last.Memory.Runtime - last.Memory.Stacks - last.Total; last.ForcedGC && last.GoMemLimit == 0 && spare > a.LimitBytes/3 {
		a.observe("GOMEMLIMIT was not set, and Go kept %s beyond what was in use.", text.Bytes(spare))
		a.blame(0, "Go kept %s that was no longer in use.", text.Bytes(spare))
		a.advise(causeGarbage)
	}
	if len(a.causes) == 0 && a.heap.base.path != "" && a.grown < a.LimitBytes/5 {
		a.blame(0, "Memory was close to the limit from the start, and no component grew much.")
		a.advise(causeNoGrowth)
	}
}

func (a *analysis) conclude() {
	switch {
	case len(a.causes) > 0:
		a.Cause = slices.MaxFunc(a.causes, func(x, y cause) int { return cmp.Compare(x.bytes, y.bytes) }).sentence
	case a.heap.last.path == "":
		a.Cause = "There is no heap profile to name a component from."
	case outOfMemory(a.Outcome):
		a.Cause = "The heap profiles do not show what took the memory."
	default:
		a.Cause = "No component grew much."
	}
	if end, ok := suddenEnd(a.samples); ok && outOfMemory(a.Outcome) {
		a.Cause += fmt.Sprintf(" The end was sudden: the last %s came within %s.", text.Bytes(end.bytes), text.Duration(max(end.took, time.Second)))
	}
}

func (a *analysis) explainLimiter() {
	var latest profilestore.Snapshot
	for _, s := range a.stored.Snapshots {
		if s.Trigger == profilestore.TriggerLimiter && measured(s) {
			latest = s
		}
	}
	if !measured(latest) {
		return
	}
	used, limit := latest.Memory.Usage, latest.Memory.Limit
	sentence := "memory_limiter refused data with " + text.Bytes(used) + " in use"
	if limit > 0 {
		sentence += ", " + percent(used, limit) + " of the limit"
	}
	a.Cause += " " + sentence + "."
	a.observe("At %s, %s.", stamp(latest.Time), sentence)
	a.cannotKnow("The store holds no config, so memory_limiter's own limits are unknown, and so is how much it refused: see the receivers' refused counters.")
	// A share of the whole host is no advice for a collector that has no limit of its own.
	if 2*used < limit && a.stored.Limit.Source != profilestore.LimitHost {
		a.advise(causeLimiter)
	}
}
