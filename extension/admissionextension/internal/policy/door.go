// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"
	"time"
)

// minClaim stands for the goroutine and the buffers that even an empty request has.
const minClaim = 32 << 10

// Door admits requests within a budget. It is not safe for concurrent use.
// A request that has been passed to any of its methods must be passed to Leave.
type Door struct {
	dryRun   bool
	stopping bool
	headroom headroom

	uploads, processing pool
	// reading holds the requests whose bodies are arriving, oldest first.
	reading []*Request
	// watchLine explains these.
	retainedBeforeLine int64
	shortLineUntil     time.Time

	// cpuLimit caps the processing pool while the cores are the bottleneck. It is 0 otherwise.
	cpuLimit   int64
	cpuBoundAt time.Time
	// busyScore rises with each reading at which a goroutine waits for a core, and is halved at any other.
	busyScore int
	// usualSize is the size of the largest recent body.
	usualSize int64

	senders senders
	counts  Counts
	// recentAdmissions is halved every second, and recentRefusals every halfLife.
	recentAdmissions int
	recentRefusals   int64

	lastSecond, lastHalfLife, lastMinute time.Time
}

// NewDoor returns an open door. One for a dry run admits everything at once, and only counts.
func NewDoor(now time.Time, heap Heap, dryRun bool) *Door {
	d := &Door{
		dryRun:     dryRun,
		uploads:    pool{stage: Upload},
		processing: pool{stage: Processing},
		usualSize:  1 << 20,
		senders:    senders{},
		counts:     Counts{Refused: map[Reason]int64{}},
	}
	d.Observe(now, heap)
	return d
}

// Arrive asks to read a body that may have up to allowance bytes.
func (d *Door) Arrive(now time.Time, r *Request, allowance int64) {
	d.enter(now, r)
	if reason := d.refusalOnArrival(r); reason != "" {
		d.refuse(now, r, reason)
		return
	}
	// However large a body may be, several must be able to arrive at once.
	allowance = min(allowance, d.MaxAllowance())
	d.ask(now, r, claim{&d.uploads, max(allowance, minClaim)})
}

// Process asks to decode a body of size bytes, which is estimated to take cost bytes.
// A message of a stream begins here, as nothing tells when its upload begins.
func (d *Door) Process(now time.Time, r *Request, size, cost int64) {
	if r.refusal != "" {
		return
	}
	if r.sender == nil {
		d.enter(now, r)
	} else {
		d.stopReading(r)
		d.usualSize = max(size, d.usualSize-d.usualSize/8)
		r.hold(claim{&d.uploads, max(size, minClaim)}, size)
	}
	r.sender.uploadCompleted(now)
	if cost > d.MaxCost() {
		d.refuse(now, r, TooLarge)
	}
	if r.refusal != "" {
		d.admit(now)
		return
	}
	d.ask(now, r, claim{&d.processing, max(cost, minClaim)})
}

// Abandon refuses a request whose client has gone, if it has had to wait. Any other is
// served as it would be without a door, since a client that only half-closes looks the same.
func (d *Door) Abandon(now time.Time, r *Request) {
	if r.refusal != "" || (!r.Waiting() && r.waited == 0) {
		return
	}
	if r.sender == nil {
		d.enter(now, r)
	}
	d.refuse(now, r, ClientGone)
	d.admit(now)
}

// Leave gives back all that the request holds. It may be called at any step, and more than once.
func (d *Door) Leave(now time.Time, r *Request) {
	if r.sender == nil {
		return
	}
	if r.held.pool == &d.processing {
		d.adaptConcurrency(now, r)
	}
	d.withdraw(now, r)
	r.sender.requests--
	r.sender.lastSeen = now
	r.sender = nil
	d.admit(now)
}

// Tick makes the decisions that depend on time alone. It must be called often while NeedsTicks is true.
func (d *Door) Tick(now time.Time) {
	d.refuseSlowUploads(now)
	d.useFreeCore(now)
	d.admit(now)
	for _, r := range d.waiters() {
		if r.Stream || r.waited+now.Sub(r.since) < r.MaxWait {
			continue
		}
		if d.lacksHeadroom(r) {
			d.refuse(now, r, Memory)
		} else {
			d.refuse(now, r, Busy)
		}
	}
	d.admit(now)
}

// NeedsTicks reports whether anybody waits, or the door is closed.
func (d *Door) NeedsTicks() bool {
	return len(d.uploads.line)+len(d.processing.line) > 0 || d.headroom.closed || d.stopping
}

// SetStopping makes the door refuse all that it has not yet admitted, or ends that.
func (d *Door) SetStopping(now time.Time, stopping bool) {
	d.stopping = stopping && !d.dryRun
	if d.stopping {
		for _, r := range d.waiters() {
			d.refuse(now, r, Shutdown)
		}
	}
}

// RetryDelay is the least time that a refused client should stay away. It grows by
// about a second for each 100 refusals a second, so that refusing stays cheap in any crowd.
func (d *Door) RetryDelay() time.Duration {
	return min(time.Second+time.Duration(d.recentRefusals)*time.Second/750, 10*time.Second)
}

// forget lets the past count for less.
func (d *Door) forget(now time.Time) {
	d.recentAdmissions >>= periodsSince(&d.lastSecond, now, time.Second)
	if halvings := periodsSince(&d.lastHalfLife, now, halfLife); halvings > 0 {
		d.senders.age(now, halvings)
		d.recentRefusals >>= halvings
	}
	if halvings := periodsSince(&d.lastMinute, now, time.Minute); halvings > 0 {
		for _, s := range d.senders {
			s.refused >>= halvings
		}
	}
}

// periodsSince returns the number of whole periods since last. If there is one, it sets last to now.
func periodsSince(last *time.Time, now time.Time, period time.Duration) int64 {
	periods := int64(now.Sub(*last) / period)
	if periods > 0 {
		*last = now
	}
	return periods
}

func (d *Door) enter(now time.Time, r *Request) {
	r.sender = d.senders.find(r.Sender)
	r.sender.requests++
	r.sender.lastSeen = now
}

// ask puts the request in line, from where it may be admitted or refused at once.
func (d *Door) ask(now time.Time, r *Request, c claim) {
	p := c.pool
	r.wanted = c
	r.since = now
	p.line = append(p.line, r)

	switch {
	case d.dryRun:
		d.pretend(now, r)
		return
	case d.stopping:
		d.refuse(now, r, Shutdown)
	case d.headroom.closed && !r.Stream:
		d.refuse(now, r, Memory)
	}
	d.admit(now)
	d.boundLine(now, p)
	if r.Waiting() {
		d.counts.Waits++
	}
}

// pretend admits a request of a dry run, and counts what would have happened to it.
func (d *Door) pretend(now time.Time, r *Request) {
	p := r.wanted.pool
	switch {
	case d.headroom.low():
		if p.stage == Upload {
			d.refuse(now, r, Memory)
		}
	case p.next() == nil:
		d.counts.Waits++
	}
	d.grant(now, r)
}

// admit lets in every waiting request that fits. Processing goes first, as that frees uploads' bytes.
func (d *Door) admit(now time.Time) {
	if d.headroom.closed {
		return
	}
	for r := d.processing.next(); r != nil; r = d.processing.next() {
		d.grant(now, r)
	}
	if d.headroom.low() {
		return
	}
	for r := d.uploads.next(); r != nil; r = d.uploads.next() {
		d.grant(now, r)
	}
}

func (d *Door) grant(now time.Time, r *Request) {
	c := r.wanted
	d.leaveLine(now, r)
	r.since = now
	if c.pool.stage == Upload {
		r.hold(c, 0)
		d.reading = append(d.reading, r)
		return
	}
	// An estimate allows for the peak of a request. About half of it is live at a given moment.
	r.hold(c, c.bytes/2)
	r.sender.usage += c.bytes
	d.counts.Admitted++
	d.recentAdmissions++
}

func (d *Door) refuse(now time.Time, r *Request, reason Reason) {
	d.counts.Refused[reason]++
	d.recentRefusals++
	r.sender.refused++
	if reason == TooLarge {
		d.counts.LastTooLarge = r.sender.name
	}
	if d.dryRun {
		return
	}
	if reason == Memory {
		d.headroom.missed = true
	}
	r.refusal = reason
	d.withdraw(now, r)
}

// withdraw takes the request out of every line and pool.
func (d *Door) withdraw(now time.Time, r *Request) {
	d.leaveLine(now, r)
	d.stopReading(r)
	r.release()
}

func (d *Door) leaveLine(now time.Time, r *Request) {
	p := r.wanted.pool
	if p == nil {
		return
	}
	p.line = without(p.line, r)
	r.wanted = claim{}
	r.waited += now.Sub(r.since)
	d.counts.WaitTime += now.Sub(r.since)
	r.Listener.WaitEnded()
}

// waiters returns a copy of both lines, so that the caller may refuse requests as it goes.
func (d *Door) waiters() []*Request {
	return slices.Concat(d.uploads.line, d.processing.line)
}

func without(requests []*Request, r *Request) []*Request {
	if i := slices.Index(requests, r); i >= 0 {
		return slices.Delete(requests, i, i+1)
	}
	return requests
}
