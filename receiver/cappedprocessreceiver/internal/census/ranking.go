// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"cmp"
	"slices"
	"time"
)

const (
	// smoothing is the weight of the last interval in a CPU score.
	smoothing = 1.0 / 3
	// minScore is the CPU score below which a process counts as idle.
	minScore = 0.01

	// Whatever has a seat or a rollup is ranked as if it used more, by a factor and then by a margin.
	// Without that, near equals would swap places in every scrape, and each swap ends some series.
	cpuFactor    = 1.5
	memoryFactor = 1.25
	memoryMargin = 1 << 20
	// The margin for CPU is a share of one core, and at least two ticks of the kernel's count.
	cpuMarginShare  = 0.002
	cpuMarginMillis = 20
)

// firstScore stands in for the CPU score of a process that was already running when it came
// into view. It is the milliseconds of CPU that it has used in an average second of its life.
func (c *Census) firstScore(p *process) float32 {
	return float32(float64(p.total.User+p.total.System) / max(c.age(p), time.Second).Seconds())
}

// updateScores adds the last interval to the CPU score of each process. It also
// clears the flags of recheckRelatives, which saves that a pass over the table.
func (c *Census) updateScores() {
	for _, p := range c.table {
		p.flags &^= 1<<checkedAsOrphan | 1<<checkedExists | 1<<checkedAsAncestor
		used := float32(p.unreported.User + p.unreported.System)
		p.cpuScore += (used - p.cpuScore) * smoothing
		if p.cpuScore < minScore {
			p.cpuScore = 0
		}
	}
}

// ranking finds the heaviest processes or groups, by CPU and by memory.
type ranking struct {
	byCPU, byMemory topK
	cpuMargin       float64
}

// newRanking returns a ranking of which at most k places will be asked for.
func (c *Census) newRanking(k int) ranking {
	return ranking{
		byCPU:     topK{k: k},
		byMemory:  topK{k: k},
		cpuMargin: max(cpuMarginMillis, cpuMarginShare*c.elapsed.Seconds()*1000),
	}
}

// add enters a candidate. incumbent says that it has a seat or a rollup already.
func (r *ranking) add(id int, cpu, memory float64, incumbent bool) {
	if incumbent {
		cpu = cpu*cpuFactor + r.cpuMargin
		memory = memory*memoryFactor + memoryMargin
	}
	r.byCPU.add(candidate{id: id, weight: cpu, tieBreak: memory})
	r.byMemory.add(candidate{id: id, weight: memory, tieBreak: cpu})
}

// top returns the IDs in the first n places. The places go by turns to the heaviest in CPU and the heaviest in memory.
func (r *ranking) top(n int) []int {
	lists := [][]candidate{r.byCPU.sorted(), r.byMemory.sorted()}
	n = min(n, len(lists[0]))
	ids := make([]int, 0, n)
	taken := make(map[int]bool, n)
	for place := range n {
		// Each list has at least n candidates and fewer than n are taken, so this finds one.
		list := &lists[place%len(lists)]
		for taken[(*list)[0].id] {
			*list = (*list)[1:]
		}
		id := (*list)[0].id
		ids = append(ids, id)
		taken[id] = true
	}
	return ids
}

type candidate struct {
	weight, tieBreak float64
	id               int
}

func heaviestFirst(a, b candidate) int {
	switch {
	case a.weight != b.weight:
		return cmp.Compare(b.weight, a.weight)
	case a.tieBreak != b.tieBreak:
		return cmp.Compare(b.tieBreak, a.tieBreak)
	}
	return a.id - b.id
}

// topK keeps the k heaviest candidates. It collects up to twice that many, and then
// drops the lighter half. From then on, one comparison turns most candidates away.
type topK struct {
	k          int
	candidates []candidate
	trimmed    bool // the first k are in order, so a newcomer must beat the last of those
}

func (t *topK) add(c candidate) {
	if t.k == 0 || (t.trimmed && heaviestFirst(c, t.candidates[t.k-1]) > 0) {
		return
	}
	t.candidates = append(t.candidates, c)
	if len(t.candidates)/2 >= t.k {
		t.candidates = t.sorted()
		t.trimmed = true
	}
}

func (t *topK) sorted() []candidate {
	slices.SortFunc(t.candidates, heaviestFirst)
	return t.candidates[:min(t.k, len(t.candidates))]
}
