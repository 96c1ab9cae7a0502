// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const (
	// lateness is how far a timestamp can be behind or ahead without hinting at a
	// clock step. Retries and a queue's parallel senders reorder scrapes that much.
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
	return max(4*p.Cadence, lateness)
}

func (p *process) learnCadence(gap int64) {
	p.Cadence = min(gap, max(2*p.Cadence, 5*minute))
}

// forgetCounters keeps a rate from being taken across a gap of unknown length.
func (p *process) forgetCounters() {
	for i := range p.CPU {
		p.CPU[i].At, p.CPU[i].Seconds = 0, 0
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

// ringAt returns the ring that a process carries at a timestamp. One that is late, or
// is tried again, gets the ring that the process held then.
func (c *Classifier) ringAt(p *process, at int64) uint8 {
	if at == 0 || at >= p.Seen {
		return p.Ring
	}
	stay := p.stayAt(at)
	a := p.host.absences[p]
	absent := a.after < at && at < a.before
	if absent {
		stay = p.stayAt(a.before)
		stay.Since = a.before
	}
	switch {
	case at >= stay.Since:
		return stay.Ring
	case stay.Since-at > lateness && !absent:
		// Most likely the clock has stepped, and this is the present.
		return p.Ring
	case p.host.rings[stay.Ring].lastVacated >= at, p.ticket && p.host.rulePool(p.rule).lastVacated >= at:
		// It had no place then, and another process may have carried the one that it got later.
		return Overflow
	}
	return stay.Ring
}

// stayAt returns the stay that a timestamp lies in, or else the earliest that is known.
func (p *process) stayAt(at int64) ringstore.Stay {
	stay := ringstore.Stay{Since: p.Since, Ring: p.Ring}
	for _, earlier := range p.Past {
		if at >= stay.Since || earlier.Since == 0 {
			break
		}
		stay = earlier
	}
	return stay
}
