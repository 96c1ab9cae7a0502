// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"cmp"
	"slices"
	"time"
)

const (
	// smoothing is the weight of the last interval in a score.
	smoothing = 1.0 / 3

	// To be clearly outranked is to be beaten by a factor and by a margin.
	cpuFactor    = 1.5
	memoryFactor = 1.25
	memoryMargin = 1 << 20
	// The margin for CPU is a share of one core, and at least two ticks of the kernel's count.
	cpuMarginShare  = 0.002
	cpuMarginMillis = 20
)

// firstScore guesses from a process's whole life what it uses in a second.
func (c *Census) firstScore(p *process) float32 {
	return float32(float64(p.total.User+p.total.System) / max(c.age(p), time.Second).Seconds())
}

func (c *Census) score() {
	for _, p := range c.table {
		p.flags &^= 1<<reread | 1<<probed | 1<<consulted
		if p.score += (float32(p.gain.User+p.gain.System) - p.score) * smoothing; p.score < 0.01 {
			p.score = 0
		}
	}
}

// contest picks winners by turns: the heaviest in CPU, then the heaviest in memory.
type contest struct {
	cpu, memory leaders
	cpuMargin   float64
}

func (c *Census) newContest(places int) contest {
	return contest{
		cpu:       leaders{size: places},
		memory:    leaders{size: places},
		cpuMargin: max(cpuMarginMillis, cpuMarginShare*c.elapsed.Seconds()*1000),
	}
}

func (c *contest) enter(id int, cpu, memory float64, holder bool) {
	if holder {
		cpu, memory = cpu*cpuFactor+c.cpuMargin, memory*memoryFactor+memoryMargin
	}
	c.cpu.offer(entry{id: id, weight: cpu, tieBreak: memory})
	c.memory.offer(entry{id: id, weight: memory, tieBreak: cpu})
}

// winners returns the IDs that take the first n places.
func (c *contest) winners(n int) []int {
	lists := [2][]entry{c.cpu.ranking(), c.memory.ranking()}
	n = min(n, len(lists[0]))
	ids, won := make([]int, 0, n), make(map[int]bool, n)
	for len(ids) < n {
		// Each list has at least n entries, so neither runs out.
		list := &lists[len(ids)%2]
		if id := (*list)[0].id; !won[id] {
			ids, won[id] = append(ids, id), true
		}
		*list = (*list)[1:]
	}
	return ids
}

type entry struct {
	weight, tieBreak float64
	id               int
}

func compareEntries(a, b entry) int {
	switch {
	case a.weight != b.weight:
		return cmp.Compare(b.weight, a.weight)
	case a.tieBreak != b.tieBreak:
		return cmp.Compare(b.tieBreak, a.tieBreak)
	}
	return a.id - b.id
}

// leaders keeps the best entries. Most offers cost one comparison.
type leaders struct {
	size    int
	entries []entry
	trimmed bool // entries[size-1] is the one to beat
}

func (l *leaders) offer(e entry) {
	if l.size == 0 || (l.trimmed && compareEntries(e, l.entries[l.size-1]) > 0) {
		return
	}
	if l.entries = append(l.entries, e); len(l.entries)/2 >= l.size {
		l.entries, l.trimmed = l.ranking(), true
	}
}

func (l *leaders) ranking() []entry {
	slices.SortFunc(l.entries, compareEntries)
	return l.entries[:min(l.size, len(l.entries))]
}
