// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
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
)

type sender struct {
	name string
	// usage is the cost of its admitted requests, halved every halfLife.
	usage int64
	held  [stages]int64
	// completed counts its uploads that arrived whole since one did not, halved every halfLife.
	completed int64
	requests  int
	lastSeen  time.Time
	// refused is halved every minute.
	refused int64
}

// rank orders senders by how much they have been served, and the lowest goes first.
// It adds the risk that the next upload stalls, which falls with each one that arrives
// whole. So a crowd of stalled clients does not go before a sender that works.
func (s *sender) rank() int64 {
	return s.usage + s.held[Upload] + largeRequest/(1+s.completed)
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
		if s.requests == 0 && now.Sub(s.lastSeen) > forgetAfter {
			delete(t, name)
		}
	}
}
