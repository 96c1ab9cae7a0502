// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import "github.com/bulkhead-otel/bulkhead/internal/profilestore"

// progress says which of a run's files are done, which means sent or skipped.
// It knows them by their kind and their snapshot's Seq. docs/formats/checkpoint.md describes it.
type progress struct {
	// Through and all snapshots before it are done.
	Through int64 `json:"through"`
	// From and all snapshots after it were sent once the run had died. It is 0 unless an earlier version set it.
	From int64 `json:"from,omitempty"`
	// Done holds the files after Through that are done.
	Done map[profilestore.Kind]ranges `json:"done,omitempty"`
	// LastHeap is the Seq of the run's last heap profile, once that was sent after the run's death.
	LastHeap int64 `json:"last_heap,omitempty"`
	// Started holds the files that were begun and are not done, by name.
	Started map[string]*partialFile `json:"started,omitempty"`
}

// partialFile is what is remembered of a file between attempts.
type partialFile struct {
	// Deaths counts the attempts in a row during which the process died or the receiver panicked.
	Deaths int `json:"deaths,omitempty"`
	position
}

// position says how much of a file the pipeline has accepted.
type position struct {
	Parts   int `json:"parts,omitempty"`
	Samples int `json:"samples,omitempty"`
}

func (p *progress) isDone(file *task) bool {
	if p.From != 0 && file.seq >= p.From {
		return true
	}
	if file.lastHeap {
		// If it was sent while the outcome was still "running", it is sent again with the real outcome.
		return p.LastHeap == file.seq
	}
	return file.seq <= p.Through || p.Done[file.kind].has(file.seq)
}

func (p *progress) markDone(file *task) {
	if p.Done == nil {
		p.Done = map[profilestore.Kind]ranges{}
	}
	// The range includes the snapshots since the previous file of this kind. They have
	// no such file, and without them each file would need a range of its own.
	p.Done[file.kind] = p.Done[file.kind].with(file.previousSeq+1, file.seq)
	if file.lastHeap {
		p.LastHeap = file.seq
	}
	delete(p.Started, file.name())
}

func (p *progress) start(file *task) *partialFile {
	if p.Started == nil {
		p.Started = map[string]*partialFile{}
	}
	if p.Started[file.name()] == nil {
		p.Started[file.name()] = &partialFile{}
	}
	return p.Started[file.name()]
}

// advance raises Through, and forgets the ranges that it then covers.
func (p *progress) advance(through int64) {
	p.Through = max(p.Through, through)
	for kind, done := range p.Done {
		p.Done[kind] = done.above(p.Through)
		if len(p.Done[kind]) == 0 {
			delete(p.Done, kind)
		}
	}
}
