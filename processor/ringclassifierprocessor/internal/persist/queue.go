// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package persist

import (
	"cmp"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

// queue is the policy.Listener. It collects what the file has yet to learn.
type queue struct {
	processes pending[*policy.Process]
	workloads pending[*policy.Workload]
	histories map[*policy.Host]*savedHistory
}

// savedHistory is how far a host had come when the histories of its processes were last written.
type savedHistory struct {
	sightings     uint64
	elapsed, tick int64
}

func newQueue() *queue {
	return &queue{histories: map[*policy.Host]*savedHistory{}}
}

func (q *queue) ProcessChanged(p *policy.Process)     { q.processes.add(p) }
func (q *queue) WorkloadChanged(w *policy.Workload)   { q.workloads.add(w) }
func (q *queue) HostAdded(h *policy.Host, tick int64) { q.histories[h] = &savedHistory{tick: tick} }
func (q *queue) ProcessRemoved(p *policy.Process)     { q.processes.remove(p, p.ID) }
func (q *queue) WorkloadRemoved(w *policy.Workload)   { q.workloads.remove(w, w.ID) }
func (q *queue) HostRemoved(h *policy.Host)           { delete(q.histories, h) }

// takeDueHistories returns the present processes of the hosts whose turn it is, or of all hosts if forced.
// Their usage changes with every scrape, and is only written now and then. An absent process was queued when it left.
func (q *queue) takeDueHistories(tick int64, forced bool) (due []*policy.Process) {
	const every = int64(ringstore.HistoryEvery)
	unsavedFor := func(h *policy.Host, least int64) bool {
		saved := q.histories[h]
		age := max(h.Elapsed()-saved.elapsed, tick-saved.tick)
		return h.Sightings() != saved.sightings && (forced || age >= least)
	}
	anyDue := false
	for h := range q.histories {
		anyDue = anyDue || unsavedFor(h, every)
	}
	if !anyDue {
		return nil
	}
	for h, saved := range q.histories {
		// Hosts share pages of the file. Those that are halfway to their turn are written too, so that all come to have the same turn.
		if unsavedFor(h, every/2) {
			*saved = savedHistory{sightings: h.Sightings(), elapsed: h.Elapsed(), tick: tick}
			due = append(due, h.Present()...)
		}
	}
	return due
}

type entry interface {
	*policy.Process | *policy.Workload
}

// pending holds the changes to one kind of record. Even if a stalled disk lets nothing drain it,
// it stays within max_entries: a removed entry leaves changed, and only a flush gives out IDs to delete.
type pending[E entry] struct {
	// changed numbers the entries in the order of their first changes.
	changed map[E]uint64
	added   uint64
	deleted []uint64
}

func (p *pending[E]) add(e E) {
	if p.changed == nil {
		p.changed = map[E]uint64{}
	}
	if _, queued := p.changed[e]; !queued {
		p.added++
		p.changed[e] = p.added
	}
}

// remove takes the ID of the entry's record, which is zero if it has never been written.
func (p *pending[E]) remove(e E, id uint64) {
	delete(p.changed, e)
	if id != 0 {
		p.deleted = append(p.deleted, id)
	}
}

// take empties p, and returns what it held.
func (p *pending[E]) take() pending[E] {
	taken := *p
	*p = pending[E]{}
	return taken
}

// inFileOrder returns the changed entries and some others, each once, so that a transaction touches
// few pages. Those without an ID come last, in the order of their changes, as they will get the next IDs.
func (p *pending[E]) inFileOrder(others []E, lastID uint64, idOf func(E) uint64) []E {
	type positioned struct {
		position uint64
		entry    E
	}
	all := make([]positioned, 0, len(p.changed)+len(others))
	for e, number := range p.changed {
		all = append(all, positioned{cmp.Or(idOf(e), lastID+number), e})
	}
	for _, e := range others {
		if _, queued := p.changed[e]; !queued {
			all = append(all, positioned{idOf(e), e})
		}
	}
	slices.SortFunc(all, func(a, b positioned) int { return cmp.Compare(a.position, b.position) })
	entries := make([]E, len(all))
	for i := range all {
		entries[i] = all[i].entry
	}
	return entries
}
