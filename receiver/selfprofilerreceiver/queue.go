// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// task is one profile file to send.
type task struct {
	run     *profilestore.Info
	outcome profilestore.Outcome
	seq     int64
	time    time.Time
	trigger profilestore.Trigger
	kind    profilestore.Kind
	path    string

	// previousSeq is that of the run's file of the same kind before this one.
	previousSeq int64
	// previousPath is that file. It is empty if a snapshot between the two was deleted.
	previousPath string
	// first says that this is the run's first file of its kind, and that no earlier snapshot was deleted.
	first bool
	// lastHeap says that the run died, and this is its last heap profile.
	lastHeap bool
	// urgent says that the run died, and this is among its last files.
	urgent bool

	queue *queue
	// refusedBefore says that an earlier pass was told that the file is invalid.
	refusedBefore bool
}

func (t *task) name() string { return path.Base(t.path) }

// queue orders the files of one kind in one run. A backend that refuses a file
// often refuses others of that kind or that run, so a failure stops only its own queue.
type queue struct {
	// tasks are the next files to send. Each pass finds them anew.
	tasks []*task
	// newestTried is the highest Seq that was tried.
	newestTried int64
	// failedSeq is the last file that failed on a retry. The next retries begin with the files older than it.
	failedSeq int64
	failedAt  time.Time
	// refused holds the files that the pipeline has called invalid.
	refused ranges
}

// add keeps the first limit tasks in the queue's order, and up to as many more until trim is called.
func (q *queue) add(t *task, limit int) {
	t.queue = q
	t.refusedBefore = q.refused.has(t.seq)
	q.tasks = append(q.tasks, t)
	if len(q.tasks) >= 2*limit {
		q.trim(limit)
	}
}

// trim puts the tasks in order. New files go first, so that no backlog holds them
// up. The others go newest first, beginning after the one that failed last.
func (q *queue) trim(limit int) {
	priority := func(t *task) int {
		switch {
		case t.seq > q.newestTried:
			return 0
		case t.seq < q.failedSeq:
			return 1
		}
		return 2
	}
	slices.SortFunc(q.tasks, func(a, b *task) int {
		return cmp.Or(cmp.Compare(priority(a), priority(b)), cmp.Compare(b.seq, a.seq))
	})
	q.tasks = slices.Delete(q.tasks, min(limit, len(q.tasks)), len(q.tasks))
}

func (q *queue) hasNew() bool {
	return len(q.tasks) > 0 && q.tasks[0].seq > q.newestTried
}

// record notes an attempt. The failure of a new file does not move failedSeq. If it
// did, each new file would restart the retries, and the oldest files would never be tried.
func (q *queue) record(t *task, failed bool) {
	if failed {
		q.failedAt = time.Now()
	}
	if failed && t.seq <= q.newestTried {
		q.failedSeq = t.seq
	}
	q.newestTried = max(q.newestTried, t.seq)
}

// sortQueues puts first the queues with a new file, and then those that failed longest ago.
func sortQueues(queues []*queue) {
	priority := func(q *queue) int {
		if q.hasNew() {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(queues, func(a, b *queue) int {
		return cmp.Or(cmp.Compare(priority(a), priority(b)), a.failedAt.Compare(b.failedAt))
	})
}
