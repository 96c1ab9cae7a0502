// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Counts are totals since the door was made.
type Counts struct {
	Admitted int64
	Refused  map[Reason]int64
	// LastTooLarge is the sender of the last request that could never fit.
	LastTooLarge string
	// Waits counts the times that a request had to stand in a line, and WaitTime is their sum.
	Waits    int64
	WaitTime time.Duration
	// Collections counts forced garbage collections.
	Collections int64
}

// Stats is the state of a door.
type Stats struct {
	Counts
	Ceiling, Budget int64
	InFlight        [stages]int64
	Waiting         int
	Closed          bool
}

// Stats returns a copy of the door's state.
func (d *Door) Stats() Stats {
	s := Stats{
		Counts:   d.counts,
		Ceiling:  d.headroom.ceiling,
		Budget:   d.headroom.budget,
		InFlight: [stages]int64{Upload: d.uploads.used, Processing: d.processing.used},
		Waiting:  len(d.uploads.line) + len(d.processing.line),
		Closed:   d.headroom.closed,
	}
	s.Refused = maps.Clone(s.Refused)
	return s
}

// SenderRefusals is a sender's count of refusals, which is halved every minute.
type SenderRefusals struct {
	Sender  string
	Refused int64
}

// MostRefused returns up to n senders, the most refused first.
func (d *Door) MostRefused(n int) []SenderRefusals {
	var top []SenderRefusals
	for _, s := range d.senders {
		if s.refused == 0 {
			continue
		}
		entry := SenderRefusals{s.name, s.refused}
		i, _ := slices.BinarySearchFunc(top, entry, func(a, b SenderRefusals) int {
			return cmp.Or(cmp.Compare(b.Refused, a.Refused), cmp.Compare(a.Sender, b.Sender))
		})
		top = slices.Insert(top, i, entry)
		top = top[:min(len(top), n)]
	}
	return top
}
