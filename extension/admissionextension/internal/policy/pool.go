// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "slices"

// Stage is a part of a request's life that has its own share of the budget.
type Stage int

// The stages, in order.
const (
	Upload Stage = iota
	Processing
	stages
)

func (s Stage) String() string {
	if s == Upload {
		return "upload"
	}
	return "processing"
}

// shareOfFree is how many times the free bytes of a pool one sender may hold. At 3, a sender
// that is alone gets three quarters, and the rest is there at once for the next one.
const shareOfFree = 3

// pool is one stage's share of the budget, and the requests that wait for it.
type pool struct {
	stage    Stage
	capacity int64
	// largest is the most that one request may take when the pool is otherwise empty.
	largest int64
	used    int64
	inHeap  int64
	// line is in order of arrival.
	line []*Request
}

// next returns the waiting request to admit now, or nil. It is the oldest of the sender with
// the lowest rank. If it does not fit yet, nobody passes it, or else small requests
// could keep a large one out for ever.
func (p *pool) next() *Request {
	var best *Request
	var atTheirShare []*sender
	for _, r := range p.line {
		switch {
		case r.wanted.bytes > p.largest:
			// It is too large for today's budget, and must not hold up the line.
		case slices.Contains(atTheirShare, r.sender):
			// It must not pass an earlier request of its own sender.
		case !p.withinShare(r):
			atTheirShare = append(atTheirShare, r.sender)
		case best == nil || r.sender.rank() < best.sender.rank():
			best = r
		}
	}
	if best == nil || (p.used > 0 && p.used+best.wanted.bytes > p.capacity) {
		return nil
	}
	return best
}

func (p *pool) withinShare(r *Request) bool {
	if r.sender.demoted() && p.used > p.capacity/2 {
		return false
	}
	held := r.sender.held[p.stage]
	return held == 0 || held <= shareOfFree*(p.capacity-p.used-r.wanted.bytes)
}
