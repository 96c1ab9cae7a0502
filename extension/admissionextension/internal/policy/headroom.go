// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"
	"time"
)

// Heap is one reading of the Go runtime, and the limits that it runs under.
type Heap struct {
	// Limit is the memory use at which the process is killed.
	Limit int64
	// Cores is the runtime's GOMAXPROCS, and Runnable the number of goroutines that wait for a core.
	Cores, Runnable int
	// GoMemLimit and GCPercent are the runtime's GOMEMLIMIT and GOGC.
	GoMemLimit, GCPercent int64
	// Live is what the last garbage collection found in use.
	Live   int64
	Stacks int64
	// Allocated and Collections count from the start of the process.
	Allocated, Collections int64
}

// HasSafeGoMemLimit reports whether GOMEMLIMIT leaves room under the limit for the binary's own pages.
func (h Heap) HasSafeGoMemLimit() bool { return h.GoMemLimit <= h.Limit-h.Limit/10 }

// Ceiling is the most live memory that the process can have without risk of a kill.
// The rest is for garbage, the binary, and estimates that are too low.
func (h Heap) Ceiling() int64 {
	if h.HasSafeGoMemLimit() {
		// The runtime collects garbage as often as it takes to stay under GOMEMLIMIT.
		return h.GoMemLimit / 5 * 4
	}
	// Garbage may grow to GCPercent of the live heap before it is collected.
	return h.Limit / 4 * 3 / (100 + max(h.GCPercent, 0)) * 100
}

const (
	// These are the least times between two forced collections, while the door is open and while it is closed.
	collectGapOpen   = time.Second
	collectGapClosed = 3 * time.Second
	// collectGapIdle is the least time between two while the collector allocates almost nothing.
	collectGapIdle = 30 * time.Second
	// finishTime is how long admitted requests get to finish before a forced collection judges the heap.
	finishTime = 500 * time.Millisecond
)

// headroom follows what the rest of the collector leaves for requests.
type headroom struct {
	ceiling, budget int64
	closed          bool
	lowSince        time.Time
	// missed says that a request was refused for memory since the last forced collection.
	missed bool

	latest Heap
	// collected is the first reading after the last collection, at collectedAt.
	collected   Heap
	collectedAt time.Time
	// retained is the part of the live heap that does not belong to requests in flight.
	retained int64
	// confirmed says that the last collection was forced, and so saw no garbage as live.
	confirmed  bool
	forcedAt   time.Time
	forcedTook time.Duration
}

func (h *headroom) low() bool { return h.budget < h.ceiling/8 }

// MaxCost is the cost above which a request is refused for good.
func (d *Door) MaxCost() int64 { return d.headroom.ceiling / 3 * 2 }

// Observe sets the budget from a reading. That can open the door, but never closes it.
func (d *Door) Observe(now time.Time, heap Heap) {
	h := &d.headroom
	wasLow := h.low()
	if heap.Collections != h.collected.Collections || h.collectedAt.IsZero() {
		h.collected = heap
		h.collectedAt = now
		h.confirmed = false
		h.retained = max(heap.Live-d.uploads.inHeap-d.processing.inHeap, 0)
	}
	h.latest = heap
	h.ceiling = heap.Ceiling()
	h.budget = max(h.ceiling-h.retained-heap.Stacks, 0)
	if h.low() && !wasLow {
		h.lowSince = now
	}
	// The door opens a little above where it closes, so that it does not flap.
	if h.budget >= h.ceiling/8+h.ceiling/32 {
		h.closed = false
	}

	d.watchCores(heap)
	d.divideBudget(now)
	d.forget(now)
	d.watchLine(now)
	d.admit(now)
}

// NeedsCollection reports whether to force a garbage collection, and then call Collected.
//
// The live heap is known only from the last collection, which also counted whatever was
// allocated while it ran. A collector that refuses everything allocates little, and might
// not collect again for minutes. So a collection is forced when that figure is all that
// keeps a request out, and it may be out of date.
func (d *Door) NeedsCollection(now time.Time) bool {
	h := &d.headroom
	if d.dryRun || d.stopping {
		return false
	}
	if !h.missed && !slices.ContainsFunc(d.waiters(), d.lacksHeadroom) {
		return false
	}
	if d.processing.used > 0 && (!h.low() || now.Sub(h.lowSince) < finishTime) {
		return false
	}
	// Forced collections take at most a twentieth of the time.
	if now.Sub(h.forcedAt) < max(collectGapOpen, 20*h.forcedTook) {
		return false
	}
	if !h.closed && !h.confirmed {
		return true
	}
	// An exporter cannot drain its queue without allocating.
	age := now.Sub(h.collectedAt)
	active := h.latest.Allocated-h.collected.Allocated >= h.ceiling/64
	return age >= collectGapIdle || (active && age >= collectGapClosed)
}

// Collected takes the reading after a forced collection. Only this closes the door, so garbage never does.
func (d *Door) Collected(now time.Time, heap Heap, took time.Duration) {
	d.Observe(now, heap)
	h := &d.headroom
	h.confirmed = true
	h.missed = false
	h.forcedAt = now
	h.forcedTook = took
	d.counts.Collections++
	if !h.low() {
		return
	}
	h.closed = true
	for _, r := range d.waiters() {
		if !r.Stream {
			d.refuse(now, r, Memory)
		}
	}
}

// lacksHeadroom reports whether a waiting request would be kept out even if it were the only one.
func (d *Door) lacksHeadroom(r *Request) bool {
	return d.headroom.closed || d.headroom.low() || r.wanted.bytes > r.wanted.pool.largest
}
