// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package persist

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

// recordsPerWrite is the size at which a transaction is committed. bbolt needs room for a second
// copy of all that one changes, so writing everything at once would double the file.
const recordsPerWrite = 8 * lockedRecords

// Flush hands the changed records to write, and the histories too if they are due or
// asked for. After an error, the file is out of step until the next Restore.
func (c *Classifier) Flush(allHistories bool, write func(*ringstore.Changes) error) error {
	t := &transaction{write: write}
	c.flushProcesses(t, allHistories)
	c.flushWorkloads(t)
	t.commit()
	return t.err
}

func (c *Classifier) flushProcesses(t *transaction, allHistories bool) {
	var taken pending[*policy.Process]
	var histories []*policy.Process
	c.locked(func() {
		taken = c.queue.processes.take()
		histories = c.queue.takeDueHistories(c.policy.Tick(), allHistories)
		if experiments := c.policy.Experiments(); experiments.Revision() != c.flushedRevision {
			c.flushedRevision = experiments.Revision()
			t.Experiments = experiments.Started()
		}
	})
	t.DeletedProcesses = taken.deleted

	// Only Flush and Restore change an ID, so reading one here needs no lock.
	processes := taken.inFileOrder(histories, c.lastID, func(p *policy.Process) uint64 { return p.ID })
	t.Processes = make([]ringstore.Process, 0, min(len(processes), recordsPerWrite))
	copyAll(c, t, processes, func(p *policy.Process) {
		if p.Removed() {
			return
		}
		c.ensureID(&p.ID)
		t.Processes = append(t.Processes, c.policy.Record(p))
		// The baseline of a workload is written when one of its processes is.
		if w := c.policy.Workload(p.WorkloadKey); w != nil && w.BaselineMoved {
			w.BaselineMoved = false
			c.queue.workloads.add(w)
		}
	})
}

func (c *Classifier) flushWorkloads(t *transaction) {
	var taken pending[*policy.Workload]
	c.locked(func() { taken = c.queue.workloads.take() })
	t.DeletedWorkloads = taken.deleted

	workloads := taken.inFileOrder(nil, c.lastID, func(w *policy.Workload) uint64 { return w.ID })
	t.Workloads = make([]ringstore.Workload, 0, min(len(workloads), recordsPerWrite))
	copyAll(c, t, workloads, func(w *policy.Workload) {
		// It may have been removed since the queue was taken.
		if c.policy.Workload(w.Key) == w {
			c.ensureID(&w.ID)
			t.Workloads = append(t.Workloads, w.Workload)
		}
	})
}

func (c *Classifier) ensureID(id *uint64) {
	if *id == 0 {
		c.lastID++
		*id = c.lastID
	}
}

// copyAll calls add for each entry under the lock, and commits outside it whenever the transaction is full.
func copyAll[E entry](c *Classifier, t *transaction, entries []E, add func(E)) {
	for chunk := range slices.Chunk(entries, lockedRecords) {
		c.locked(func() {
			for _, e := range chunk {
				add(e)
			}
		})
		letBatchesIn()
		if t.size() >= recordsPerWrite {
			t.commit()
		}
	}
}

// transaction collects changes until they are committed, and is then used again.
type transaction struct {
	ringstore.Changes
	write func(*ringstore.Changes) error
	// err is the first error. Nothing is written after it.
	err error
}

func (t *transaction) size() int {
	return len(t.Processes) + len(t.Workloads) + len(t.DeletedProcesses) + len(t.DeletedWorkloads) + len(t.Experiments)
}

func (t *transaction) commit() {
	if t.err == nil && t.size() > 0 {
		t.err = t.write(&t.Changes)
	}
	t.Changes = ringstore.Changes{Processes: t.Processes[:0], Workloads: t.Workloads[:0]}
}
