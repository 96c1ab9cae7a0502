// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package persist makes a policy.Classifier safe for concurrent use, and works out what its file must be told.
//
// It holds all that policy is free of: the lock, the IDs of records, and the queue of
// what has changed since the last flush. It does no I/O itself, and so never holds the lock across any.
package persist

import (
	"runtime"
	"sync"

	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

// lockedRecords is how many records a flush or a restore handles before it lets batches in.
const lockedRecords = 256

// Classifier is a policy.Classifier behind a lock. Calls of Flush and Restore must not overlap one another.
type Classifier struct {
	maxEntries int

	// mu is always released by a defer. If a panic left it held, every batch would wait for ever.
	mu     sync.Mutex
	policy *policy.Classifier
	queue  *queue
	// lastID is the greatest ID that a record has had.
	lastID uint64
	// flushedRevision is the revision of the experiments at the last flush.
	flushedRevision uint64
}

// New returns a classifier without state.
func New(cfg policy.Config) *Classifier {
	q := newQueue()
	return &Classifier{maxEntries: cfg.MaxEntries, policy: policy.New(cfg, q), queue: q}
}

// Observe takes in a sighting, and says what to do with its resource.
func (c *Classifier) Observe(s *policy.Sighting) policy.Decision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.policy.Observe(s)
}

// CountPoints adds to the totals of an arm.
func (c *Classifier) CountPoints(arm int, in, out int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.policy.Experiments().CountPoints(arm, in, out)
}

// Events returns what has happened since the last call.
func (c *Classifier) Events() []policy.Event {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.policy.Events()
}

// Stats returns a copy of the statistics.
func (c *Classifier) Stats() (stats policy.Stats) {
	c.View(func(p *policy.Classifier) { stats = p.Stats() })
	return stats
}

// View calls look under the lock. It must not change the classifier, nor keep it.
func (c *Classifier) View(look func(*policy.Classifier)) {
	c.locked(func() { look(c.policy) })
}

func (c *Classifier) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// lockedInSteps is for long work, which must call pause after each record. Now and then, that lets waiting batches in.
func (c *Classifier) lockedInSteps(work func(pause func())) {
	records := 0
	pause := func() {
		records++
		if records%lockedRecords == 0 {
			c.mu.Unlock()
			letBatchesIn()
			c.mu.Lock()
		}
	}
	c.locked(func() { work(pause) })
}

// letBatchesIn goes between two holds of the lock. Without it, the
// second would win against a waiting batch, which has yet to be scheduled.
func letBatchesIn() { runtime.Gosched() }
