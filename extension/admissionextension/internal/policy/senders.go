// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"
	"strings"
	"time"
)

const (
	// MaxSenders bounds the table of senders. Those beyond it count as one, named OtherSenders.
	MaxSenders = 16384
	// OtherSenders is the name of all senders that the table has no room for.
	OtherSenders = "_other"

	// halfLife is how quickly a sender's past use is forgiven.
	halfLife = 5 * time.Second
	// forgetAfter is how long a sender without requests stays in the table.
	forgetAfter = 5 * time.Minute
	// largeRequest is what a sender is charged when its real use is unknown.
	largeRequest = 32 << 20

	// A sender is demoted for demotedFor if its upload is ended as slow, and none has arrived whole for onlyStallsAfter.
	onlyStallsAfter = 10 * time.Second
	demotedFor      = time.Minute
)

type sender struct {
	name string
	// usage is the cost of its admitted requests, halved every halfLife.
	usage int64
	held  [stages]int64
	// completed counts its uploads that arrived whole since one did not, halved every halfLife.
	completed     int64
	lastCompleted time.Time
	demotedAt     time.Time
	requests      int
	lastSeen      time.Time
	// refused is halved every minute.
	refused int64
}

// rank orders senders by how much they have been served, and the lowest goes first.
// It adds the risk that the next upload stalls, which falls with each one that arrives
// whole. So a crowd of stalled clients does not go before a sender that works.
func (s *sender) rank() int64 {
	if s.demoted() {
		return math.MaxInt64
	}
	return s.usage + s.held[Upload] + largeRequest/(1+s.completed)
}

// demoted reports whether the sender goes last, and only into a pool that is half free.
func (s *sender) demoted() bool { return !s.demotedAt.IsZero() }

func (s *sender) uploadCompleted(now time.Time) {
	s.completed++
	s.lastCompleted = now
	s.demotedAt = time.Time{}
}

// uploadTooSlow demotes a sender that only stalls. It is never served, so its usage alone would keep it before every busy sender.
func (s *sender) uploadTooSlow(now time.Time) {
	s.completed = 0
	s.usage += largeRequest
	if !s.demoted() && now.Sub(s.lastCompleted) > onlyStallsAfter {
		s.demotedAt = now
	}
}

type senders map[string]*sender

func (t senders) find(name string) *sender {
	if t[name] == nil && len(t) >= MaxSenders {
		name = OtherSenders
	}
	s := t[name]
	if s == nil {
		// The name may be a small part of a long header, which the table must not keep alive.
		s = &sender{name: strings.Clone(name)}
		t[s.name] = s
	}
	return s
}

// age halves each sender's usage so many times, and forgets idle senders.
func (t senders) age(now time.Time, halvings int64) {
	for name, s := range t {
		s.usage >>= halvings
		s.completed >>= halvings
		if now.Sub(s.demotedAt) > demotedFor {
			s.demotedAt = time.Time{}
		}
		if s.requests == 0 && now.Sub(s.lastSeen) > forgetAfter {
			delete(t, name)
		}
	}
}
