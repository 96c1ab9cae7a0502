// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

const (
	// urgentSnapshots is how many of a dead run's last snapshots are sent before everything else.
	urgentSnapshots = 3
	// The queues share maxTasks in each pass, so that memory does not grow with the backlog.
	maxTasks      = 1024
	minQueueTasks = 8
	// A file's cumulative values need the previous file of its kind. That is searched for among the last lookBack snapshots that are done.
	lookBack = 256
)

// plan is the work of one pass.
type plan struct {
	// urgent holds the last files of the runs that died. They are in their queues too.
	urgent []*task
	queues []*queue
	// pending counts all snapshots with a file to send, in the plan or not.
	pending int64
}

// planner finds what is left to send.
type planner struct {
	kinds      []profilestore.Kind
	checkpoint *checkpoint
	runs       map[string]*runState
}

type runState struct {
	queues map[profilestore.Kind]*queue
	// finished says that the run is over and done, and so needs no more reading.
	finished bool
}

func newPlanner(kinds []string, checkpoint *checkpoint) *planner {
	p := &planner{checkpoint: checkpoint, runs: map[string]*runState{}}
	for _, kind := range profilestore.Kinds() {
		if slices.Contains(kinds, string(kind)) {
			p.kinds = append(p.kinds, kind)
		}
	}
	return p
}

// plan reads the directory. An error may concern only some runs, and the plan holds the rest.
func (p *planner) plan(store *profilestore.Store) (plan, error) {
	ids, err := store.RunIDs()
	if err != nil {
		return plan{}, fmt.Errorf("'directory': %w", err)
	}
	p.checkpoint.keep(ids)
	maps.DeleteFunc(p.runs, func(id string, _ *runState) bool { return !slices.Contains(ids, id) })
	ids = slices.DeleteFunc(ids, func(id string) bool { return p.state(id).finished })

	var next plan
	var failure error
	for _, id := range ids {
		limit := max(maxTasks/(len(ids)*len(p.kinds)), minQueueTasks)
		err := p.addRun(&next, store, id, limit)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("%s: %w", id, err)
		}
	}
	sortQueues(next.queues)
	return next, failure
}

// retryFromNewest makes each queue's next retry begin with its newest file.
func (p *planner) retryFromNewest() {
	for _, run := range p.runs {
		for _, q := range run.queues {
			q.failedSeq = 0
		}
	}
}

func (p *planner) state(id string) *runState {
	if p.runs[id] == nil {
		p.runs[id] = &runState{queues: map[profilestore.Kind]*queue{}}
		for _, kind := range p.kinds {
			p.runs[id].queues[kind] = &queue{}
		}
	}
	return p.runs[id]
}

func (p *planner) addRun(next *plan, store *profilestore.Store, id string, limit int) error {
	run, err := store.Summary(id)
	if err != nil {
		return err
	}
	state := p.state(id)
	for _, q := range state.queues {
		q.tasks = nil
	}
	pending, err := p.fillQueues(store, run, limit)
	if err != nil {
		return err
	}
	next.pending += pending
	state.finished = pending == 0 && run.Outcome != profilestore.Running

	var urgent []*task
	for _, kind := range p.kinds {
		q := state.queues[kind]
		q.trim(limit)
		next.queues = append(next.queues, q)
		for _, t := range q.tasks {
			if t.urgent {
				urgent = append(urgent, t)
			}
		}
	}
	slices.SortStableFunc(urgent, func(a, b *task) int { return cmp.Compare(b.seq, a.seq) })
	next.urgent = append(next.urgent, urgent...)
	return nil
}

// fillQueues queues the run's files that are not done, and returns the number of their
// snapshots. It also drops from the run's progress the files that retention has deleted.
func (p *planner) fillQueues(store *profilestore.Store, run *profilestore.Run, limit int) (pending int64, err error) {
	if len(run.Snapshots) == 0 {
		return 0, nil
	}
	progress := p.checkpoint.progress(run.ID)
	queues := p.state(run.ID).queues
	newest := run.Snapshots[len(run.Snapshots)-1]
	through := newest.Seq
	if run.Outcome == profilestore.Running && !newest.Complete {
		through-- // More of its files may come.
	}
	stillStarted := map[string]*partialFile{}
	var pendingSeq int64
	err = eachTask(store, run, progress.Through, func(t *task) {
		q := queues[t.kind]
		if q == nil {
			return
		}
		if progress.isDone(t) {
			progress.markDone(t) // This closes the gaps that deleted files left in the ranges.
			return
		}
		q.add(t, limit)
		through = min(through, t.seq-1)
		if s := progress.Started[t.name()]; s != nil {
			stillStarted[t.name()] = s
		}
		if t.seq != pendingSeq {
			pendingSeq = t.seq
			pending++
		}
	})
	if err != nil {
		return 0, err
	}
	progress.Started = stillStarted
	progress.advance(through)
	for _, q := range queues {
		q.refused = q.refused.above(through)
	}
	return pending, nil
}

// eachTask passes on a run's files in order of Seq. It begins lookBack snapshots before through.
func eachTask(store *profilestore.Store, run *profilestore.Run, through int64, visit func(*task)) error {
	// The tasks point to a copy, so that they do not keep the run's whole summary in memory.
	info := run.Info
	newestSeq := run.Snapshots[len(run.Snapshots)-1].Seq
	urgentSeq := run.Snapshots[max(len(run.Snapshots)-urgentSnapshots, 0)].Seq
	died := run.Outcome.Died()
	var lastHeapSeq int64
	if heaps := run.With(profilestore.Heap); died && len(heaps) > 0 {
		lastHeapSeq = heaps[len(heaps)-1].Seq
		urgentSeq = min(urgentSeq, lastHeapSeq)
		through = min(through, lastHeapSeq)
	}
	from := max(through-lookBack, 1)

	previous := map[profilestore.Kind]*task{}
	// Every snapshot from unbrokenSince to lastSeq is on disk.
	unbrokenSince := from
	lastSeq := from - 1
	return store.EachSnapshot(run.ID, from, func(s profilestore.Snapshot) error {
		if s.Seq > newestSeq {
			// A listing can miss files that appear during it, so these wait for the next pass.
			return nil
		}
		if s.Seq > lastSeq+1 {
			unbrokenSince = s.Seq
		}
		lastSeq = s.Seq
		for _, file := range s.Profiles {
			t := &task{
				run: &info, outcome: run.Outcome, seq: s.Seq, time: s.Time, trigger: s.Trigger, kind: file.Kind, path: file.Path,
				previousSeq: from - 1,
				first:       unbrokenSince == 1,
				lastHeap:    file.Kind == profilestore.Heap && s.Seq == lastHeapSeq,
				urgent:      died && s.Seq >= urgentSeq,
			}
			if before := previous[file.Kind]; before != nil {
				t.previousSeq = min(before.seq, s.Seq-1)
				t.first = false
				if before.seq >= unbrokenSince {
					t.previousPath = before.path
				}
			}
			previous[file.Kind] = t
			visit(t)
		}
		return nil
	})
}
