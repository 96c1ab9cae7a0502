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
)

// pass reports whether a scrape goes on. Time is cut into slots of one interval,
// shifted by the key of the process, and the first scrape of each slot passes.
//
// So does one with a metric or a source that the slot has not passed yet. Two sources
// can report one process at different times, and the later would always lose.
func (p *process) pass(s *Sighting, interval int64) bool {
	if p.passes == nil {
		p.passes = &passes{}
		if p.Kept != 0 {
			p.passes.add(p.Kept, allMetrics)
		}
	}
	start := s.Time - int64((uint64(s.Time)+p.Key>>1)%uint64(interval))
	metrics := metricBits(s, uint64(start))

	var passed uint64
	forgotten, rival := true, false
	for i, at := range p.passes.at {
		had := new(allMetrics)
		if i < len(p.passes.metrics) {
			had = &p.passes.metrics[i]
		}
		if at == s.Time {
			*had |= metrics
			return true
		}
		if at != 0 && at >= start && at-start < interval {
			passed |= *had
			rival = rival || *had&nameMask == metrics&nameMask
		}
		forgotten = forgotten && s.Time < at
	}
	if metrics&^passed == 0 {
		return false
	}
	if rival {
		p.senders.noteRival()
	} else if passed == 0 {
		p.senders.noteInterval()
	}
	if !forgotten {
		p.passes.add(s.Time, metrics)
	}
	if s.Time == p.Seen {
		p.Kept = s.Time
	}
	return true
}

// metricBits takes the slot as its salt, so that two names or sources do not share a bit for long.
func metricBits(s *Sighting, salt uint64) uint64 {
	source := mix(s.Source + salt)
	bits := (uint64(1)<<(source%sourceBits) | uint64(1)<<(source/sourceBits%sourceBits)) << nameBits
	for _, name := range s.Metrics {
		bits |= 1 << (mix(xxhash.Sum64String(name)+salt) % nameBits)
	}
	return bits
}

func (p *passes) add(at int64, metrics uint64) {
	copy(p.at[1:], p.at[:])
	copy(p.metrics[1:], p.metrics[:])
	p.at[0], p.metrics[0] = at, metrics
}
