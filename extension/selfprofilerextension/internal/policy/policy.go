// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package policy decides when to poll memory, when to take a snapshot, and
// whether the heap leaks. It is a function of observations and their times: it
// reads no clock and no file. Nothing in it is safe for concurrent use.
package policy

import "time"

// refillEvery is how often a spent budget allows one more snapshot.
const refillEvery = 15 * time.Minute

// budget is a token bucket that starts full.
type budget struct {
	// full is the time at which the bucket will be full again.
	full time.Time
}

// spend takes a token from a bucket that holds burst of them, and reports whether there was one.
func (b *budget) spend(now time.Time, burst int) bool {
	if b.full.Before(now) {
		b.full = now
	}
	if b.full.Sub(now) > time.Duration(burst-1)*refillEvery {
		return false
	}
	b.full = b.full.Add(refillEvery)
	return true
}

// Decision says what to do about a trigger.
type Decision int

// The decisions.
const (
	NotDue     Decision = iota
	Capture             // Take a snapshot.
	OverBudget          // One is due, but there have been too many like it.
)

func captureIf(allowed bool) Decision {
	if allowed {
		return Capture
	}
	return OverBudget
}

// lowFor is how long a value must stay low before its level follows it down.
const lowFor = 30 * time.Second

// stepLevel is the value at the last snapshot, from which the next step is measured.
type stepLevel struct {
	level int64
	// highest is the highest level of the run. A step above it needs no budget, since
	// there can be only a few such steps, and each may be the last before a kill.
	highest int64

	// lowSince is when the value fell below the threshold, and lowPeak is its maximum since then.
	lowSince time.Time
	lowPeak  int64
}

// lowerAfterDrop lowers the level once the value has stayed below threshold for lowFor.
func (s *stepLevel) lowerAfterDrop(now time.Time, value, threshold int64) {
	if value >= threshold || s.lowSince.IsZero() {
		s.restartWait(now)
		return
	}
	s.lowPeak = max(s.lowPeak, value)
	if now.Sub(s.lowSince) >= lowFor {
		s.level = s.lowPeak
		s.restartWait(now)
	}
}

func (s *stepLevel) restartWait(now time.Time) {
	s.lowSince = now
	s.lowPeak = 0
}

func (s *stepLevel) set(value int64) {
	s.level = value
	s.highest = max(s.highest, value)
}
