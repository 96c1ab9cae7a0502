// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"
	"time"
)

// The trend cuts time into spans of each of these lengths, and keeps each span's
// floor: its lowest live heap. Bursts and sawteeth do not move a floor.
var spanLengths = [...]time.Duration{time.Minute, 5 * time.Minute, 30 * time.Minute, 3 * time.Hour, day}

const (
	day = 24 * time.Hour
	// A leak raises trendSpans floors in a row, above all of the memorySpans before them.
	trendSpans  = 4
	memorySpans = 64
	// Spans under a day cannot tell a leak from the morning's traffic, so they
	// count only if the limit is within horizonSpans of them.
	horizonSpans = 12
	minGrowth    = 16 << 20
)

// Leak is a steady growth of the live heap.
type Leak struct {
	BytesPerHour float64
	// Over is the time over which it was measured.
	Over time.Duration
	// TimeToLimit means something only if Limited.
	TimeToLimit time.Duration
	Limited     bool
	// New is set the first time, and again after two days without a leak, so that
	// a cache that once filled does not use up the run's warning.
	New bool
}

// Trend tells a leak from a sawtooth, a daily cycle and a warm-up that levels off.
type Trend struct {
	scales [len(spanLengths)]scale
	leaked time.Time
}

type scale struct {
	began time.Time
	open  span
	// closed is oldest first.
	closed []span
	// rise is the growth per span, if the closed spans show a leak.
	rise int64
}

type span struct{ floor, peak int64 }

// Observe takes the live heap, and the live heap at which the process would
// reach its limit (0 if unknown). It returns the leak, if there is one.
func (t *Trend) Observe(now time.Time, live, ceiling int64) (Leak, bool) {
	var worst Leak
	if live <= 0 {
		return worst, false // There has been no GC yet.
	}
	for i, length := range spanLengths {
		s := &t.scales[i]
		if s.observe(now, live, length); s.rise == 0 {
			continue
		}
		leak := Leak{BytesPerHour: float64(s.rise) / length.Hours(), Over: trendSpans * length, Limited: ceiling > 0}
		if leak.Limited {
			hours := float64(max(ceiling-live, 0)) / leak.BytesPerHour
			leak.TimeToLimit = time.Duration(min(hours, 1e6) * float64(time.Hour))
		}
		urgent := leak.Limited && leak.TimeToLimit <= horizonSpans*length
		if (urgent || length == day) && leak.BytesPerHour > worst.BytesPerHour {
			worst = leak
		}
	}
	if worst.BytesPerHour == 0 {
		return worst, false
	}
	worst.New, t.leaked = t.leaked.IsZero() || now.Sub(t.leaked) > 2*day, now
	return worst, true
}

func (s *scale) observe(now time.Time, live int64, length time.Duration) {
	if s.began.IsZero() || now.Sub(s.began) >= length {
		if !s.began.IsZero() {
			if s.closed = append(s.closed, s.open); len(s.closed) > trendSpans+memorySpans {
				s.closed = slices.Delete(s.closed, 0, 1)
			}
			s.rise = steadyRise(s.closed, length == day)
		}
		s.began, s.open = now, span{live, live}
	}
	s.open = span{min(s.open.floor, live), max(s.open.peak, live)}
	if s.rise > 0 && live < s.closed[len(s.closed)-1].floor {
		s.rise = 0 // It was given back.
	}
}

// steadyRise is the median rise of the last floors, or 0 if they are not a leak's.
func steadyRise(spans []span, daily bool) int64 {
	if len(spans) < trendSpans {
		return 0
	}
	earlier, recent := spans[:len(spans)-trendSpans], spans[len(spans)-trendSpans:]
	floor := recent[trendSpans-1].floor
	for _, e := range earlier {
		// A heap that has been here before and come down is on a sawtooth. A day's
		// peak is left out, or one incident would hide a leak for weeks.
		if e.floor >= floor || !daily && e.peak >= floor {
			return 0
		}
	}
	var rises [trendSpans - 1]int64
	for i := range rises {
		rises[i] = recent[i+1].floor - recent[i].floor
	}
	levelling := 10*rises[len(rises)-1] < 6*rises[0]
	slices.Sort(rises[:])
	median := rises[len(rises)/2]
	if levelling || 3*rises[0] < median || floor-recent[0].floor < max(minGrowth, floor/50) {
		return 0
	}
	return median
}
