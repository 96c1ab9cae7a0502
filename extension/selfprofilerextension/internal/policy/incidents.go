// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "time"

// FewGoroutines is a count that needs no explaining, and is quick to profile.
const FewGoroutines = 1000

// Goroutines decides on a snapshot each time their number doubles.
type Goroutines struct {
	mark    mark
	repeats budget
}

// Observe judges one count.
func (g *Goroutines) Observe(now time.Time, count int64) Verdict {
	g.mark.settle(now, count, g.mark.level/2)
	if count < max(2*g.mark.level, FewGoroutines) {
		return Quiet
	}
	allowed := count >= 2*g.mark.record || g.repeats.spend(now, 4)
	g.mark.set(count)
	return verdict(allowed)
}

// Limiter decides on snapshots when memory_limiter or admission starts to refuse data,
// which it may do every few seconds.
type Limiter struct {
	last   time.Time
	budget budget
}

// Refusing judges one such start.
func (l *Limiter) Refusing(now time.Time) Verdict {
	// A limiter in several pipelines reports from each of them.
	if !l.last.IsZero() && now.Sub(l.last) < 10*time.Second {
		return Quiet
	}
	l.last = now
	return verdict(l.budget.spend(now, 3))
}

const (
	// CPU use is high at busyShare of the cores that the process may use, over busySpans spans in a row.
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
func (c *CPU) Observe(now time.Time, used time.Duration, cores float64) Verdict {
	span := now.Sub(c.since)
	if span < busySpan {
		return Quiet
	}
	c.busy++
	if (used - c.used).Seconds() < busyShare*cores*span.Seconds() {
		c.busy = 0
	}
	c.since, c.used = now, used
	if c.busy < busySpans {
		return Quiet
	}
	c.busy = 0
	return verdict(c.budget.spend(now, 2))
}
