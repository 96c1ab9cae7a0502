// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package policy decides when to look at memory, when to take a snapshot, and
// whether the heap leaks. It is a function of observations and their times: it
// reads no clock and no file. Nothing in it is safe for concurrent use.
package policy

import "time"

// refillEvery is how often a spent budget allows one more snapshot.
const refillEvery = 15 * time.Minute

// budget is a token bucket that starts full.
type budget struct {
	// full is when all that was spent will have come back.
	full time.Time
}

// spend takes a token, unless burst of them are already out.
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

// Verdict says what to do about a trigger.
type Verdict int

// The verdicts.
const (
	Quiet      Verdict = iota
	Capture            // Take a snapshot.
	OverBudget         // One is due, but there have been too many like it.
)

func verdict(allowed bool) Verdict {
	if allowed {
		return Capture
	}
	return OverBudget
}

// settleFor is how long a value must stay low before its mark follows it down.
const settleFor = 30 * time.Second

// mark is the value at the last snapshot, from which the next step is measured.
type mark struct {
	level int64
	// record is the highest level of the run. A step above it needs no budget:
	// there can be only a few, and the last may be the last chance.
	record int64

	since time.Time
	peak  int64
}

// settle lowers the level once the value has stayed below low.
func (m *mark) settle(now time.Time, value, low int64) {
	if value >= low || m.since.IsZero() {
		m.since, m.peak = now, 0
		return
	}
	if m.peak = max(m.peak, value); now.Sub(m.since) >= settleFor {
		m.level, m.since, m.peak = m.peak, now, 0
	}
}

func (m *mark) set(value int64) {
	m.level, m.record = value, max(m.record, value)
}
