// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"runtime"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// lockedRecords is how many records are handled in one hold of the lock.
	lockedRecords = 256
	// recordsPerWrite bounds a transaction. bbolt needs room for a second copy of
	// all that one changes, so writing everything at once would double the file.
	recordsPerWrite = 8 * lockedRecords
)

// mirror is what the file has yet to learn.
type mirror struct {
	processes                          []*process
	workloads                          []*workload
	deletedProcesses, deletedWorkloads []uint64
	// Only Flush and Restore give out IDs, and they run one at a time.
	lastID uint64
}

// mirrored is the state of an entry towards the file.
type mirrored struct {
	dirty, gone bool
}

func (m *mirrored) state() *mirrored { return m }

// forget marks an entry as removed. One that has an ID has been written.
func (m *mirrored) forget(id uint64, deleted *[]uint64) {
	if m.gone = true; id != 0 {
		*deleted = append(*deleted, id)
	}
}

type entry interface {
	*process | *workload
	state() *mirrored
	id() *uint64
}

func (p *process) id() *uint64  { return &p.ID }
func (w *workload) id() *uint64 { return &w.ID }

func (c *Classifier) markDirty(p *process) {
	enqueue(&c.mirror.processes, p, c.cfg.MaxEntries)
}

func (c *Classifier) markWorkloadDirty(w *workload) {
	enqueue(&c.mirror.workloads, w, c.cfg.MaxEntries)
}

// enqueue keeps the queue bounded, even if a stuck disk lets nothing drain it.
func enqueue[E entry](queue *[]E, e E, maxEntries int) {
	if e.state().dirty {
		return
	}
	if len(*queue) >= 2*maxEntries {
		*queue = slices.DeleteFunc(*queue, func(e E) bool { return e.state().gone })
	}
	e.state().dirty = true
	*queue = append(*queue, e)
}

// locked runs f under the lock, which not even a panic may leave held: every batch would wait for ever.
func (c *Classifier) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// inChunks visits entries under the lock, and lets sightings in between.
func inChunks[E any](c *Classifier, entries []E, visit func(E)) {
	for chunk := range slices.Chunk(entries, lockedRecords) {
		c.locked(func() {
			for _, e := range chunk {
				visit(e)
			}
		})
		// Without this the next Lock wins against a waiting batch, which has yet to be scheduled.
		runtime.Gosched()
	}
}

// Flush hands the changed assignments to write, and the histories too if they
// are due or asked for. After an error the file is out of step until Restore.
// Calls of Flush and Restore must not overlap.
func (c *Classifier) Flush(history bool, write func(*ringstore.Changes) error) error {
	m := &c.mirror
	var processes, steady []*process
	var changes ringstore.Changes
	c.locked(func() {
		processes, steady = m.processes, c.dueHistories(history)
		changes = ringstore.Changes{DeletedProcesses: m.deletedProcesses, Experiments: c.trial.takeChanged()}
		m.processes, m.deletedProcesses = nil, nil
	})

	var err error
	commit := func(least int) {
		size := len(changes.Processes) + len(changes.Workloads)
		if size+len(changes.DeletedProcesses)+len(changes.DeletedWorkloads)+len(changes.Experiments) >= least {
			if err == nil {
				err = write(&changes)
			}
			changes = ringstore.Changes{Processes: changes.Processes[:0], Workloads: changes.Workloads[:0]}
		}
	}
	changes.Processes = make([]ringstore.Process, 0, min(len(processes)+len(steady), recordsPerWrite+lockedRecords))
	drain(c, processes, steady, commit, func(p *process) {
		changes.Processes = append(changes.Processes, ringstore.Process{
			State: p.State, HostKey: p.host.key, Host: p.host.name, Workload: p.workload, Instance: p.instance, Rule: c.ruleName(p),
		})
		// The history of a workload goes with that of its processes.
		if w, ok := c.workloads.Peek(p.WorkloadKey); ok && w.unsaved {
			w.unsaved = false
			c.markWorkloadDirty(w)
		}
	})

	var workloads []*workload
	c.locked(func() {
		workloads, changes.DeletedWorkloads = m.workloads, m.deletedWorkloads
		m.workloads, m.deletedWorkloads = nil, nil
	})
	changes.Workloads = make([]ringstore.Workload, 0, min(len(workloads), recordsPerWrite+lockedRecords))
	drain(c, workloads, nil, commit, func(w *workload) { changes.Workloads = append(changes.Workloads, w.Workload) })
	commit(1)
	return err
}

// dueHistories returns the processes that change without a change of assignment, if
// it is their host's turn. An absent one was queued when it left.
func (c *Classifier) dueHistories(forced bool) (due []*process) {
	const every = int64(ringstore.HistoryEvery)
	age := func(h *host) int64 { return max(h.elapsed-h.savedElapsed, c.tick-h.savedTick) }
	anyDue := forced
	for _, h := range c.hosts {
		anyDue = anyDue || h.unsaved && age(h) >= every
	}
	if !anyDue {
		return nil
	}
	for _, h := range c.hosts {
		// Hosts share pages, so those that are halfway are written along, and fall into step.
		if h.unsaved && (forced || age(h) >= every/2) {
			h.unsaved, h.savedElapsed, h.savedTick = false, h.elapsed, c.tick
			due = append(due, h.present...)
		}
	}
	return due
}

// drain copies the queued and the steady entries in the order of the file, so that a
// transaction touches few pages. A commit follows every few holds of the lock.
func drain[E entry](c *Classifier, queue, steady []E, commit func(least int), take func(E)) {
	// An odd order marks a queued entry. One that is in both lists comes first as a
	// steady one, while it is still dirty, and is skipped then.
	type turn struct {
		order uint64
		entry E
	}
	turns := make([]turn, 0, len(queue)+len(steady))
	for _, e := range steady {
		turns = append(turns, turn{2 * *e.id(), e})
	}
	for i, e := range queue {
		turns = append(turns, turn{2*cmp.Or(*e.id(), c.mirror.lastID+1+uint64(i)) + 1, e})
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(a.order, b.order) })

	for chunk := range slices.Chunk(turns, lockedRecords) {
		inChunks(c, chunk, func(t turn) {
			state := t.entry.state()
			if t.order%2 == 1 {
				state.dirty = false
			}
			if state.dirty || state.gone {
				return
			}
			if *t.entry.id() == 0 {
				c.mirror.lastID++
				*t.entry.id() = c.mirror.lastID
			}
			take(t.entry)
		})
		commit(recordsPerWrite)
	}
}
