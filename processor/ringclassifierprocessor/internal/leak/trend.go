// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package leak

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const (
	// In a steady rise, each step is at least this share of the mean step. One jump in memory fails that.
	minStepShare = 0.4
	// In a steady rise, the last step is at least this share of the first. A warm-up fails that.
	minLastShare = 0.75
	// A floor has levelled off when it rises by less than this share of its earlier rate.
	levelShare = 0.25
)

// trend is a run of floors, with the number of windows from each to the next.
type trend struct {
	low  []uint32
	span []uint8
}

func lastFloors(s *ringstore.Scale, n int) trend {
	first := int(s.Len) - n
	return trend{low: s.Low[first:s.Len], span: s.Span[first:s.Len]}
}

// slope is the rise per window from one floor to a later one.
func (t trend) slope(from, to int) float64 {
	windows := 0
	for _, span := range t.span[from:to] {
		windows += int(span)
	}
	return (float64(t.low[to]) - float64(t.low[from])) / float64(max(windows, 1))
}

func (t trend) rises(minSlope float64) bool {
	last := len(t.low) - 1
	mean := t.slope(0, last)
	if mean < minSlope {
		return false
	}
	for i := range last {
		if t.slope(i, i+1) < minStepShare*mean {
			return false
		}
	}
	return t.slope(last-1, last) >= minLastShare*t.slope(0, 1)
}

// levelled looks at two steps, so that one flat window does not end a suspicion.
func (t trend) levelled(minSlope float64) bool {
	last := len(t.low) - 1
	return t.slope(last-2, last) < levelShare*max(minSlope, t.slope(0, last-2))
}
