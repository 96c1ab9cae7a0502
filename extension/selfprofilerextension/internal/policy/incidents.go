// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "time"

// FewGoroutines is a count that a healthy collector stays under, and that is quick to profile.
const FewGoroutines = 1000

// Goroutines decides on a snapshot each time their number doubles.
type Goroutines struct {
	lastStep stepLevel
	repeats  budget
}

// Observe takes the current count.
func (g *Goroutines) Observe(now time.Time, count int64) Decision {
	g.lastStep.lowerAfterDrop(now, count, g.lastStep.level/2)
	if count < max(2*g.lastStep.level, FewGoroutines) {
		return NotDue
	}
	allowed := count >= 2*g.lastStep.highest || g.repeats.spend(now, 4)
	g.lastStep.set(count)
	return captureIf(allowed)
}

// Limiter decides on snapshots when memory_limiter or admission starts to refuse data,
// which it may do every few seconds.
type Limiter struct {
	last   time.Time
	budget budget
}

// Refusing is called each time that it starts to refuse.
func (l *Limiter) Refusing(now time.Time) Decision {
	// A limiter in several pipelines reports from each of them.
	if !l.last.IsZero() && now.Sub(l.last) < 10*time.Second {
		return NotDue
	}
	l.last = now
	return captureIf(l.budget.spend(now, 3))
}

const (
	// CPU use stays high if the process uses busyShare of its cores in each of busySpans spans in a row.
	busyShare = 0.8
	busySpan  = 5 * time.Second
	busySpans = 6
)

// CPU decides on a CPU profile when CPU use stays high.
type CPU struct {
	since  time.Time
	used   time.Duration
	busy   int
	budget budget
}

// Observe takes the CPU time that the process has used in all.
func (c *CPU) Observe(now time.Time, used time.Duration, cores float64) Decision {
	span := now.Sub(c.since)
	if span < busySpan {
		return NotDue
	}
	c.busy++
	if (used - c.used).Seconds() < busyShare*cores*span.Seconds() {
		c.busy = 0
	}
	c.since = now
	c.used = used
	if c.busy < busySpans {
		return NotDue
	}
	c.busy = 0
	return captureIf(c.budget.spend(now, 2))
}
