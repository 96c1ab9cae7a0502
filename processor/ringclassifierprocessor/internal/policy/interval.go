// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/cespare/xxhash/v2"

// passes remembers the last scrapes of a process that an interval let through,
// so that the rest of a split scrape and a retry get the same answer.
type passes struct {
	// at is in order of arrival, newest first.
	at [8]int64
	// metrics has a bit for each metric of the newest few, and two for their source. Older ones count as having had all.
	metrics [4]uint64
}

const (
	allMetrics = ^uint64(0)
	// The low bits stand for the names of metrics, and the others for sources.
	nameBits   = 48
	nameMask   = 1<<nameBits - 1
	sourceBits = 64 - nameBits
	// Sources are compared in one of this many slots, until they have differed. Doing
	// so in all adds a tenth to BenchmarkPeerRingBatch with intervals.
	sourceEvery = 4
)

// noteMarker makes the next scrape pass, also after a restart, as the marker has ended
// the series in the backend. A resource without any point has no time, and ends nothing.
func (c *Classifier) noteMarker(p *process, s *Sighting) {
	if s.Time != 0 && p.Kept != 0 {
		p.Kept = 0
		c.markDirty(p)
	}
}

// pass reports whether a scrape goes on. Time is cut into slots of one interval,
// shifted by the key of the process, and the first scrape of each slot passes.
//
// So does one with a metric or a source that the slot has not passed yet. Two sources
// can report one process at different times, and the later would always lose.
// And so does one that resumes its series, being the first new scrape after a marker.
func (p *process) pass(s *Sighting, interval int64, resumes bool) bool {
	if p.passes == nil {
		p.passes = &passes{}
		if p.Kept != 0 {
			p.passes.add(p.Kept, allMetrics)
		}
	}
	start := s.Time - int64((uint64(s.Time)+p.Key>>1)%uint64(interval))
	// The slot is the salt, so that two names or sources do not share a bit for long.
	salt := mix(uint64(start))
	metrics := metricBits(s.Metrics, salt)
	// A scrape whose source is not looked at asks for none, and if it passes, it stands for all.
	covered := metrics | ^uint64(nameMask)
	if p.senders.rivals > 0 || uint64(start/interval)%sourceEvery == 0 {
		metrics |= sourceBitsOf(s.Source() + salt)
		covered = metrics
	}

	var passed uint64
	forgotten, rival := true, false
	for i, at := range p.passes.at {
		had := new(allMetrics)
		if i < len(p.passes.metrics) {
			had = &p.passes.metrics[i]
		}
		if at == s.Time {
			*had |= covered
			return true
		}
		if !resumes && at != 0 && at >= start && at-start < interval {
			passed |= *had
			rival = rival || *had&nameMask == metrics&nameMask
		}
		forgotten = forgotten && s.Time < at
	}
	if metrics&^passed == 0 {
		return false
	}
	switch {
	case passed == 0:
		p.senders.noteInterval()
	case rival:
		p.senders.noteRival()
	case metrics&^passed&nameMask == 0:
		p.senders.noteShadowed()
	}
	if !forgotten {
		p.passes.add(s.Time, covered)
	}
	if s.Time == p.Seen {
		p.Kept = s.Time
	}
	return true
}

func metricBits(names []string, salt uint64) (bits uint64) {
	for _, name := range names {
		bits |= 1 << (mix(xxhash.Sum64String(name)+salt) % nameBits)
	}
	return bits
}

func sourceBitsOf(source uint64) uint64 {
	hash := mix(source)
	first, second := hash%sourceBits, hash/sourceBits%sourceBits
	return 1<<(nameBits+first) | 1<<(nameBits+second)
}

func (p *passes) add(at int64, metrics uint64) {
	copy(p.at[1:], p.at[:])
	copy(p.metrics[1:], p.metrics[:])
	p.at[0], p.metrics[0] = at, metrics
}
