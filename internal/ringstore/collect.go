// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"cmp"
	"container/heap"
	"slices"
)

// collector is the Visitor that keeps the most recently seen records of each kind, up to a limit.
type collector struct {
	limit     int
	processes newest[Process]
	workloads newest[Workload]
}

func (c *collector) Begin() {
	c.processes, c.workloads = newest[Process]{}, newest[Workload]{}
}

func (c *collector) Process(p *Process)   { c.processes.offer(p, p.Tick, p.ID, c.limit) }
func (c *collector) Workload(w *Workload) { c.workloads.offer(w, w.Tick, w.ID, c.limit) }

func (c *collector) contents(s *Summary) *Contents {
	return &Contents{
		Processes:        c.processes.byID(),
		Workloads:        c.workloads.byID(),
		Experiments:      s.Experiments,
		DroppedProcesses: s.Processes - len(c.processes),
		DroppedWorkloads: s.Workloads - len(c.workloads),
		Damage:           s.Damage,
	}
}

// newest is a heap of records. The one that has been unseen for longest is on top.
type newest[R Process | Workload] []aged[R]

type aged[R Process | Workload] struct {
	tick   int64
	id     uint64
	record *R
}

func (a aged[R]) before(b aged[R]) bool {
	return a.tick < b.tick || a.tick == b.tick && a.id < b.id
}

// offer copies a record, in place of the oldest if the limit is reached.
func (n *newest[R]) offer(record *R, tick int64, id uint64, limit int) {
	entry := aged[R]{tick: tick, id: id}
	if len(*n) < limit {
		entry.record = new(*record)
		heap.Push(n, entry)
	} else if oldest := (*n)[0]; oldest.before(entry) {
		entry.record = oldest.record
		*entry.record = *record
		(*n)[0] = entry
		heap.Fix(n, 0)
	}
}

func (n *newest[R]) byID() []R {
	slices.SortFunc(*n, func(a, b aged[R]) int { return cmp.Compare(a.id, b.id) })
	records := slices.Grow([]R(nil), len(*n))
	for _, entry := range *n {
		records = append(records, *entry.record)
	}
	return records
}

func (n *newest[R]) Len() int           { return len(*n) }
func (n *newest[R]) Less(i, j int) bool { return (*n)[i].before((*n)[j]) }
func (n *newest[R]) Swap(i, j int)      { (*n)[i], (*n)[j] = (*n)[j], (*n)[i] }
func (n *newest[R]) Push(entry any)     { *n = append(*n, entry.(aged[R])) }

func (n *newest[R]) Pop() any {
	last := (*n)[len(*n)-1]
	*n = (*n)[:len(*n)-1]
	return last
}
