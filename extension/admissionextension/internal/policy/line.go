// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"
	"time"
)

const (
	// minWaiterBytes is about what any waiting request holds in its connection's buffers.
	minWaiterBytes = 64 << 10
	// maxLine bounds the time that it takes to choose from a line.
	maxLine = 4096

	// waitersPerCore is about how many large requests a core processes in a second.
	// slowWaitersPerCore takes its place once requests have proved to take much more CPU.
	waitersPerCore     = 32
	slowWaitersPerCore = 2

	// decompressorBytes is the window of a zstd decompressor that has read a large body.
	decompressorBytes = 8 << 20
	// shortLineFor is how long the line stays short after the last request that this refused.
	shortLineFor = 10 * time.Second
)

// Screen returns the reason for which Arrive would refuse a sender's request at once, and counts
// that refusal. It is for a protocol in which only such an early refusal is cheap.
func (d *Door) Screen(now time.Time, sender string) Reason {
	r := &Request{Sender: sender}
	d.enter(now, r)
	defer d.Leave(now, r)
	if reason := d.refusalOnArrival(r); reason != "" {
		d.refuse(now, r, reason)
	}
	return r.refusal
}

// refusalOnArrival turns a request away if those ahead of it would take over a second or two.
// A longer line would serve no more requests, and would serve them after their clients had given up.
func (d *Door) refusalOnArrival(r *Request) Reason {
	if d.stopping {
		return Shutdown
	}
	if d.headroom.closed {
		return Memory
	}
	before := 0
	for _, line := range [][]*Request{d.uploads.line, d.processing.line} {
		for _, waiter := range line {
			if waiter.sender.rank() <= r.sender.rank() {
				before++
			}
		}
	}
	perCore := waitersPerCore
	if d.cpuLimit > 0 && d.coresAreBusy() {
		perCore = slowWaitersPerCore
	}
	if before >= max(perCore*d.headroom.latest.Cores, d.recentAdmissions) {
		return LineFull
	}
	return ""
}

// boundLine refuses requests until those that wait hold at most a quarter of the ceiling.
func (d *Door) boundLine(now time.Time, p *pool) {
	room := d.headroom.ceiling / 4
	for len(p.line) > maxLine || p.bufferedBytes() > room {
		d.refuse(now, firstToRefuse(p.line), LineFull)
	}
	if p.stage != Upload || !now.Before(d.shortLineUntil) {
		return
	}
	compressed := slices.DeleteFunc(slices.Clone(p.line), func(r *Request) bool { return !r.HasWindow })
	for len(compressed) > int(max(room/decompressorBytes, 1)) {
		r := firstToRefuse(compressed)
		compressed = without(compressed, r)
		d.refuse(now, r, LineFull)
		d.shortLineUntil = now.Add(shortLineFor)
	}
}

// bufferedBytes is what the waiting requests may hold outside the pools.
func (p *pool) bufferedBytes() (total int64) {
	for _, r := range p.line {
		if p.stage == Upload {
			total += max(r.Buffer, minWaiterBytes)
		} else {
			// The body has left the buffers, and counts in the upload pool.
			total += minWaiterBytes
		}
	}
	return total
}

// watchLine shortens the line if the heap has grown by a quarter of the ceiling while the line stood.
//
// The HTTP server gives a request its decompressor before any middleware runs, and takes it
// from a pool. So in a long storm of zstd requests, each one that waits comes to hold the window
// of an earlier one. Nothing but the heap shows that.
func (d *Door) watchLine(now time.Time) {
	if len(d.uploads.line) == 0 {
		d.retainedBeforeLine = d.headroom.retained
		return
	}
	if d.headroom.retained-d.retainedBeforeLine > d.headroom.ceiling/4 {
		d.shortLineUntil = now.Add(shortLineFor)
		d.boundLine(now, &d.uploads)
	}
}

// firstToRefuse returns the oldest request of the sender with the highest rank.
func firstToRefuse(line []*Request) *Request {
	last := line[0]
	for _, r := range line {
		if r.sender.rank() > last.sender.rank() {
			last = r
		}
	}
	return last
}
