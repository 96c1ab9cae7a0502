// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package interval

import (
	"math"
	"time"
)

const (
	// gapUnit lets a gap of up to 54 minutes fit in 16 bits. Longer ones count as that long.
	gapUnit = int64(time.Second / 10)
	// Either count shows several senders once it is this high. One sender's
	// jitter, retries and edited attributes do not last long enough to get there.
	enoughAlternations = 8
	enoughConflicts    = 6
)

// Senders gathers the signs that more than one sender uses the identity of a process.
// An interval cannot be fair to them all, so such a process must not be thinned.
type Senders struct {
	// gaps holds the last two times between readings, newest first.
	gaps         [2]int16
	alternations uint8
	// conflicts rises when the same metrics come from another resource, and falls with each slot.
	conflicts uint8
}

// Several reports whether the signs are enough.
func (s *Senders) Several() bool {
	return s.alternations >= enoughAlternations || s.conflicts >= enoughConflicts
}

// NoteGap takes in the time since the last reading, to find two senders whose resources are the same. One
// sender's readings come evenly. Those of two alternate between two gaps, or between a high and a low CPU total.
func (s *Senders) NoteGap(nanoseconds int64, cpuTotalFell bool) {
	gap := min(max(nanoseconds/gapUnit, -math.MaxInt16), math.MaxInt16)
	if gap > 0 && cpuTotalFell {
		// By the CPU total this reading lies before the last one, so it counts as a step back in time.
		gap = -gap
	}
	last := int64(s.gaps[0])
	beforeLast := int64(s.gaps[1])
	s.gaps = [2]int16{int16(gap), int16(last)}

	change := abs(gap - last)
	if change > max(2, abs(gap)/20) && abs(gap-beforeLast) <= change/10 {
		s.alternations = min(s.alternations+1, enoughAlternations)
	} else {
		s.alternations = 0
	}
}

// noteConflict counts double, so that one conflict in each slot outweighs noteNewSlot.
func (s *Senders) noteConflict() {
	s.conflicts = min(s.conflicts+2, 2*enoughConflicts)
}

// noteOverlap is for another resource whose metrics are only some of those that have passed.
// That is no sign of a shared identity, but its source must be looked at in the next slots too.
func (s *Senders) noteOverlap() {
	s.conflicts = max(s.conflicts, enoughConflicts/2)
}

func (s *Senders) noteNewSlot() {
	if s.conflicts > 0 {
		s.conflicts--
	}
}

func abs(n int64) int64 { return max(n, -n) }
