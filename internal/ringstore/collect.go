// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"cmp"
	"container/heap"
	"slices"
)

// maxExpected bounds the room that is reserved on the word of a file's size alone.
const maxExpected = 1 << 16

// collector is the Visitor that keeps the most recently seen records of each kind, up to a limit.
type collector struct {
	limit int
	// expected is a guess at the number of records of each kind. Growing their slices costs more than decoding them.
	expected  int
	processes newest[Process]
	workloads newest[Workload]
}

func (c *collector) Begin() {
	c.processes.reset(c.expected)
	c.workloads.reset(c.expected)
}

func (c *collector) Process(p *Process)   { c.processes.offer(p, p.Tick, p.ID, c.limit) }
func (c *collector) Workload(w *Workload) { c.workloads.offer(w, w.Tick, w.ID, c.limit) }

func (c *collector) contents(s *Summary) *Contents {
	return &Contents{
		Processes:        c.processes.byID(),
		Workloads:        c.workloads.byID(),
		Experiments:      s.Experiments,
		DroppedProcesses: s.Processes - len(c.processes.records),
		DroppedWorkloads: s.Workloads - len(c.workloads.records),
		Damage:           s.Damage,
	}
}

// newest holds the most recently seen records.
type newest[R Process | Workload] struct {
	records []R
	// ages has an entry for each record. It becomes a heap when the limit is reached.
	ages ageHeap
}

func (n *newest[R]) reset(expected int) {
	n.records = slices.Grow(n.records[:0], expected)
	n.ages = slices.Grow(n.ages[:0], expected)
}

// offer copies a record, in place of the oldest if the limit is reached.
func (n *newest[R]) offer(record *R, tick int64, id uint64, limit int) {
	entry := age{tick: tick, id: id, index: len(n.records)}
	if len(n.records) < limit {
		n.records = append(n.records, *record)
		n.ages = append(n.ages, entry)
		if len(n.records) == limit {
			heap.Init(&n.ages)
		}
	} else if oldest := n.ages[0]; oldest.before(entry) {
		entry.index = oldest.index
		n.records[entry.index] = *record
		n.ages[0] = entry
		heap.Fix(&n.ages, 0)
	}
}

func (n *newest[R]) byID() []R {
	if len(n.records) == 0 {
		return nil
	}
	slices.SortFunc(n.ages, func(a, b age) int { return cmp.Compare(a.id, b.id) })
	// A sound file within the limit gives its records in this order, and then they need no copying.
	if slices.IsSortedFunc(n.ages, func(a, b age) int { return cmp.Compare(a.index, b.index) }) {
		return n.records
	}
	sorted := make([]R, len(n.records))
	for i, entry := range n.ages {
		sorted[i] = n.records[entry.index]
	}
	return sorted
}

// age says when the record at an index was last seen.
type age struct {
	tick  int64
	id    uint64
	index int
}

func (a age) before(b age) bool {
	return a.tick < b.tick || a.tick == b.tick && a.id < b.id
}

// ageHeap has the record that has been unseen for longest on top.
type ageHeap []age

func (h *ageHeap) Len() int           { return len(*h) }
func (h *ageHeap) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }
func (h *ageHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *ageHeap) Push(entry any)     { *h = append(*h, entry.(age)) }

func (h *ageHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
