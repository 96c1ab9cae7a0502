// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const (
	// lateness is how far behind a timestamp can be without hinting at a clock step.
	lateness = 5 * minute
	// After this many scrapes in the past, the clock has stepped back. It takes
	// the larger number while the CPU counters suggest a replay of old data.
	stepAfter, stepAfterReplay = 3, 40
)

// step is what a timestamp means to its process. From leap on, it begins a scrape.
type step uint8

const (
	// stale is a timestamp that is missing or old. It changes nothing.
	stale step = iota
	// again is more of a scrape that has been seen.
	again
	// leap is a timestamp too far ahead to believe until another follows it.
	leap
	next
)

// judge places a sighting on the process's own timeline, and moves Seen.
// Downtime and a wrong clock look alike at first, so both wait for a second scrape.
func (p *process) judge(s *Sighting) step {
	now, gap := s.Time, s.Time-p.Seen
	switch {
	case now == 0, now == p.ahead:
		return stale
	case gap < -lateness:
		if !p.steppedBack(s) {
			return stale
		}
	case gap <= 0:
		return again
	case gap <= p.longestGap():
		p.learnCadence(gap)
	case p.ahead != 0 && now > p.ahead:
		p.learnCadence(now - p.ahead)
		p.forgetCounters()
	default:
		p.ahead = now
		return leap
	}
	p.Seen, p.ahead, p.behind, p.behindCount = now, 0, 0, 0
	// A move may have been stamped with a leap that proved false.
	p.Since = min(p.Since, now)
	return next
}

func (p *process) longestGap() int64 {
	if p.Cadence == 0 {
		return 15 * minute
	}
	return max(4*p.Cadence, minute)
}

func (p *process) learnCadence(gap int64) {
	p.Cadence = min(gap, max(2*p.Cadence, 5*minute))
}

// forgetCounters keeps a rate from being taken across a gap of unknown length.
func (p *process) forgetCounters() {
	for i := range p.CPU {
		if c := &p.CPU[i]; c.Rated {
			c.At, c.Seconds = 0, 0
		} else {
			*c = ringstore.Counter{}
		}
	}
}

// steppedBack counts scrapes that advance in the past. After enough of them it
// moves the process there, with its ring and its floors.
func (p *process) steppedBack(s *Sighting) bool {
	now := s.Time
	if now < p.behind {
		p.behindCount = 0
	}
	if now != p.behind {
		p.behindCount++
	}
	p.behind = now
	if p.behindCount < stepAfter || p.behindCount < stepAfterReplay && p.counterFell(s) {
		return false
	}
	p.Born, p.Decided, p.Memory.At = min(p.Born, now), min(p.Decided, now), min(p.Memory.At, now-1)
	p.Floors.Closes = min(p.Floors.Closes, now+window)
	p.Past, p.Kept, p.passes = [len(p.Past)]ringstore.Stay{}, 0, nil
	p.forgetCounters()
	return true
}

// ringAt returns the ring that a process held at a timestamp.
func (c *Classifier) ringAt(p *process, at int64) uint8 {
	if at >= p.Since || at > p.Seen || at == 0 {
		return p.Ring
	}
	first := ringstore.Stay{Since: p.Since, Ring: p.Ring}
	for _, stay := range p.Past {
		if stay.Since == 0 {
			break
		}
		if first = stay; at >= stay.Since {
			return stay.Ring
		}
	}
	switch {
	case first.Since-at > lateness:
		// Most likely the clock has stepped, and this is the present.
		return p.Ring
	case p.host.rings[first.Ring].lastVacated >= at:
		// Another process may have carried this place then.
		return Overflow
	}
	return first.Ring
}
