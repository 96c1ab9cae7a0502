// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "math"

const (
	// gapUnit lets a gap of up to 54 minutes fit in 16 bits. Longer ones count as that long.
	gapUnit = second / 10
	// It takes this many alternating gaps, or this many rivals, to believe in several senders.
	// One sender's jitter, retries and edited attributes do not last so long.
	enoughAlternations = 8
	enoughRivals       = 6
)

// senders gathers the signs that more than one sender uses the identity of a process.
// An interval cannot be fair to them all, so such a process is not thinned.
type senders struct {
	// gaps holds the last two times between readings, newest first.
	gaps         [2]int16
	alternations uint8
	// rivals rises when the same metrics come from another resource, and falls with each interval.
	rivals uint8
}

func (d *senders) several() bool {
	return d.alternations >= enoughAlternations || d.rivals >= enoughRivals
}

// noteGap finds two senders whose resources are the same. One sender's readings come
// evenly. Those of two alternate between two gaps, or between a high and a low CPU total.
func (d *senders) noteGap(p *process, s *Sighting) {
	if s.Memory.At == 0 || p.Memory.At == 0 || s.Memory.At == p.Memory.At {
		return
	}
	gap := min(max((s.Memory.At-p.Memory.At)/gapUnit, -math.MaxInt16), math.MaxInt16)
	if gap > 0 && p.counterFell(s) {
		gap = -gap
	}
	last, beforeLast := int64(d.gaps[0]), int64(d.gaps[1])
	d.gaps = [2]int16{int16(gap), int16(last)}

	change := abs(gap - last)
	if change > max(2, abs(gap)/20) && abs(gap-beforeLast) <= change/10 {
		d.alternations = min(d.alternations+1, enoughAlternations)
	} else {
		d.alternations = 0
	}
}

// noteRival counts double, so that one rival in each interval outweighs noteInterval.
func (d *senders) noteRival() {
	d.rivals = min(d.rivals+2, 2*enoughRivals)
}

// noteShadowed is for another resource whose metrics are only some of those that have passed.
// That is no sign of a shared identity, but its source must be looked at in the next intervals too.
func (d *senders) noteShadowed() {
	d.rivals = max(d.rivals, enoughRivals/2)
}

func (d *senders) noteInterval() {
	if d.rivals > 0 {
		d.rivals--
	}
}

func abs(n int64) int64 { return max(n, -n) }
