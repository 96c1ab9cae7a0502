// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// window is the length of the first tier's windows.
	window = 10 * minute
	mib    = 1 << 20

	// A rise is steady if each step is this share of the mean step, and the last
	// this share of the first. A single step fails the one, a warm-up the other.
	minStepShare = 0.4
	minLastShare = 0.75
	// A floor has levelled off when it rises by less than this share of what it did.
	levelShare = 0.25

	// shortTiers has a bit for each tier that is too short to see a daily cycle whole.
	shortTiers = 0b11
)

// tierTests says how many windows a tier looks at, and how far their floor must
// rise in bytes. Short windows see cycles as rises, so they ask for more.
var tierTests = [ringstore.Tiers]struct {
	windows int
	growth  float64
}{
	{windows: 5, growth: 512 * mib}, // 768 MiB an hour
	{windows: 6, growth: 1280 * mib},
	{windows: 6, growth: 400 * mib},
	{windows: 6},
	{windows: 6},
}

// lower takes a reading into a tier's open window. Zero is no reading.
func lower(t *ringstore.Tier, floor uint32) {
	if floor != 0 && (t.Open == 0 || floor < t.Open) {
		t.Open = floor
	}
}

// closeWindows closes each window that has ended by now, and tests its tier.
func closeWindows(f *ringstore.Floors, now int64, minGrowth float64) {
	passed := (now-f.Closes)/window + 1
	from, latest := f.Window, f.Tiers[0].Open
	f.Window += passed
	f.Closes += passed * window

	// One rise of a large cycle looks like a leak. The next need not: it goes no higher.
	seenBefore := f.Suspect&shortTiers == 0 && latest <= f.Peak+f.Peak/8

	for i := len(f.Tiers) - 1; i >= 0; i-- {
		t, length := &f.Tiers[i], ringstore.WindowLength(i)
		lower(t, latest)
		per := int64(length) / window
		span, fresh := f.Window/per-from/per, t.Open != 0
		if span > 0 {
			keep(t, span)
		}

		bit, test := uint8(1)<<i, tierTests[i]
		if int(t.Len) < test.windows {
			continue
		}
		floors := trend{low: t.Low[int(t.Len)-test.windows : t.Len], span: t.Span[int(t.Len)-test.windows : t.Len]}
		least := max(test.growth, minGrowth) / ringstore.FloorUnit / float64(test.windows-1)
		switch {
		case latest != 0 && latest < floors.low[1]:
			// The memory was given back. No need to wait for a long window to say so.
			f.Suspect &^= bit
		case span == 0, !fresh, seenBefore && bit&shortTiers != 0:
		case floors.rises(least):
			f.Suspect |= bit
		case floors.levelled(least):
			f.Suspect &^= bit
		}
		// The shortest tier that shows the leak comes last, and knows its rate best.
		if f.Suspect&bit != 0 {
			f.Growth = float32(max(floors.slope(0, test.windows-1), 0) * ringstore.FloorUnit / length.Seconds())
		}
	}
	if f.Suspect == 0 {
		f.Growth = 0
	} else if f.Suspect&shortTiers != 0 {
		f.Peak = max(f.Peak, latest)
	}
}

// keep moves the open window into the history, span windows before the next.
// One without readings only lengthens the span of the last that had some.
func keep(t *ringstore.Tier, span int64) {
	if t.Open != 0 {
		if t.Len == ringstore.Windows {
			copy(t.Low[:], t.Low[1:])
			copy(t.Span[:], t.Span[1:])
			t.Len--
		}
		t.Low[t.Len], t.Span[t.Len], t.Open = t.Open, 0, 0
		t.Len++
	}
	if t.Len > 0 {
		t.Span[t.Len-1] = uint8(min(int64(t.Span[t.Len-1])+span, math.MaxUint8))
	}
}

// trend is a run of floors, with the number of windows from each to the next.
type trend struct {
	low  []uint32
	span []uint8
}

// slope is the rise per window from one floor to a later one.
func (t trend) slope(from, to int) float64 {
	windows := 0
	for _, span := range t.span[from:to] {
		windows += int(span)
	}
	return (float64(t.low[to]) - float64(t.low[from])) / float64(max(windows, 1))
}

func (t trend) rises(leastSlope float64) bool {
	last := len(t.low) - 1
	mean := t.slope(0, last)
	if mean < leastSlope {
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
func (t trend) levelled(leastSlope float64) bool {
	last := len(t.low) - 1
	return t.slope(last-2, last) < levelShare*max(leastSlope, t.slope(0, last-2))
}
