// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"
	"slices"
	"time"
)

const (
	// slowAfter is the age from which an upload counts as slow.
	slowAfter = time.Second
	// stalledAfter is the age from which an upload keeps nobody waiting.
	stalledAfter = 30 * time.Second
)

// MaxAllowance is the most that an upload holds before any of it is read.
func (d *Door) MaxAllowance() int64 { return d.headroom.ceiling / 12 }

// UsualAllowance is for a body of unknown size that can be made to Grow. It follows recent
// bodies, so that many small ones can arrive at once, and large ones seldom have to grow.
func (d *Door) UsualAllowance() int64 { return d.usualSize + d.usualSize/4 }

// Allowance is how much of its body an admitted upload may read before it must call Grow.
func (r *Request) Allowance() int64 { return r.held.bytes }

// Grow raises the allowance of an upload, or refuses it. It never makes the request wait,
// since uploads that each hold a part and wait for more would block one another.
func (d *Door) Grow(now time.Time, r *Request, allowance int64) {
	if r.refusal != "" {
		return
	}
	d.usualSize = max(d.usualSize, r.held.bytes)
	// A dry run does not count these refusals, as it would count one at each further step of the same body.
	if reason := d.refusalOfGrowth(r, allowance); reason != "" && !d.dryRun {
		d.refuse(now, r, reason)
		d.admit(now)
		return
	}
	r.hold(claim{&d.uploads, allowance}, r.held.bytes)
}

func (d *Door) refusalOfGrowth(r *Request, allowance int64) Reason {
	// Decoding takes more than the body, so the rest of this one need not be read.
	if allowance > d.MaxCost()/2 {
		return TooLarge
	}
	// Growth may overdraw the pool, which keeps new uploads out until these have ended.
	// The oldest upload always goes on, so that one of them does end.
	fits := d.uploads.used+allowance-r.held.bytes <= d.headroom.budget/2
	if !fits && r != d.reading[0] {
		return Busy
	}
	return ""
}

// refuseSlowUploads leaves slow uploads half of their pool while others wait for it. The
// oldest stay, so that some finish even if all clients are slow.
func (d *Door) refuseSlowUploads(now time.Time) {
	if len(d.uploads.line) == 0 && !d.stopping {
		return
	}
	share := d.uploads.capacity / 2
	// A demoted sender waits even when there is room. Ending uploads for it would demote their senders in turn.
	if !slices.ContainsFunc(d.uploads.line, func(r *Request) bool { return !r.sender.demoted() }) {
		share = math.MaxInt64
	}
	var kept int64
	for _, r := range slices.Clone(d.reading) {
		age := now.Sub(r.since)
		switch {
		case age < slowAfter:
			return
		case d.stopping:
			d.interrupt(now, r, Shutdown)
		case age < stalledAfter && (kept == 0 || kept+r.held.bytes <= share):
			kept += r.held.bytes
		default:
			r.sender.uploadTooSlow(now)
			d.interrupt(now, r, SlowUpload)
		}
	}
}

func (d *Door) interrupt(now time.Time, r *Request, reason Reason) {
	d.refuse(now, r, reason)
	r.Listener.UploadRefused()
}

func (d *Door) stopReading(r *Request) {
	if r.held.pool == &d.uploads {
		d.reading = without(d.reading, r)
	}
}
