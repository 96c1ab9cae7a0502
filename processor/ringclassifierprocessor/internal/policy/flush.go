// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// historyEvery is how often all histories are written.
	historyEvery = 15 * minute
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
	lastID    uint64
	historyAt int64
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

// inChunks visits entries under the lock, and lets sightings in between.
func inChunks[E any](c *Classifier, entries []E, visit func(E)) {
	for chunk := range slices.Chunk(entries, lockedRecords) {
		c.mu.Lock()
		for _, e := range chunk {
			visit(e)
		}
		c.mu.Unlock()
	}
}

// Flush hands the changed assignments to write, and the histories too if they
// are due or asked for. After an error the file is out of step until Restore.
// Calls of Flush and Restore must not overlap.
func (c *Classifier) Flush(history bool, write func(*ringstore.Changes) error) error {
	c.markHistory(history)

	c.mu.Lock()
	m := &c.mirror
	processes, workloads := m.processes, m.workloads
	changes := ringstore.Changes{DeletedProcesses: m.deletedProcesses, DeletedWorkloads: m.deletedWorkloads}
	m.processes, m.workloads, m.deletedProcesses, m.deletedWorkloads = nil, nil, nil, nil
	if c.trial.dirty {
		c.trial.dirty = false
		for _, e := range c.trial.all {
			if e.Start != 0 {
				changes.Experiments = append(changes.Experiments, cloneExperiment(e))
			}
		}
	}
	c.mu.Unlock()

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
	changes.Processes = make([]ringstore.Process, 0, min(len(processes), recordsPerWrite+lockedRecords))
	drain(c, processes, func(p *process) { changes.Processes = append(changes.Processes, p.Process) }, commit)
	drain(c, workloads, func(w *workload) { changes.Workloads = append(changes.Workloads, w.Workload) }, commit)
	commit(1)
	return err
}

// drain copies dirty entries in the order of the file, so that a transaction touches few pages.
func drain[E entry](c *Classifier, queue []E, take func(E), commit func(least int)) {
	// Zero wraps round: entries without an ID come last, in the order of their arrival.
	slices.SortStableFunc(queue, func(a, b E) int { return cmp.Compare(*a.id()-1, *b.id()-1) })
	for chunk := range slices.Chunk(queue, lockedRecords) {
		inChunks(c, chunk, func(e E) {
			if e.state().dirty = false; e.state().gone {
				return
			}
			if *e.id() == 0 {
				c.mirror.lastID++
				*e.id() = c.mirror.lastID
			}
			take(e)
		})
		commit(recordsPerWrite)
	}
}

// markHistory queues what has changed without a change of assignment. An absent
// process was queued when it left, and a silent host's do not change.
func (c *Classifier) markHistory(forced bool) {
	c.mu.Lock()
	since := c.mirror.historyAt
	if !forced && c.tick-since < historyEvery {
		c.mu.Unlock()
		return
	}
	c.mirror.historyAt = c.tick
	var processes []*process
	for _, h := range c.hosts {
		if h.heard >= since {
			processes = append(processes, h.present...)
		}
	}
	workloads := c.workloads.Values()
	c.mu.Unlock()

	inChunks(c, processes, c.markDirty)
	inChunks(c, workloads, func(w *workload) {
		if w.unsaved {
			w.unsaved = false
			c.markWorkloadDirty(w)
		}
	})
}
