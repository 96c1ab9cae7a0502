// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/cespare/xxhash/v2"

// passes remembers the last scrapes of a process that an interval let through,
// so that the rest of a split scrape and a retry get the same answer.
type passes [7]pass

type pass struct {
	at int64
	// metrics has a bit for each metric of the scrape.
	metrics uint64
}

// pass reports whether a scrape goes on. Time is cut into slots of one interval,
// shifted by the key of the process, and the first scrape of each slot passes.
//
// So does one that has a metric which the slot has not passed yet. Two sources
// can report one process at different times, and the later would always lose.
func (p *process) pass(s *Sighting, interval int64) bool {
	if p.passes == nil {
		p.passes = &passes{}
		if p.Kept != 0 {
			p.passes.add(pass{at: p.Kept, metrics: ^uint64(0)})
		}
	}
	start := s.Time - int64((uint64(s.Time)+p.Key>>1)%uint64(interval))
	var metrics, passed uint64
	for _, name := range s.Metrics {
		// The slot is the salt, so that two names do not share a bit for long.
		metrics |= 1 << (mix(xxhash.Sum64String(name)+uint64(start)) >> 58)
	}

	forgotten := true
	for i := range p.passes {
		r := &p.passes[i]
		if r.at == s.Time {
			r.metrics |= metrics
			return true
		}
		if r.at != 0 && r.at >= start && r.at-start < interval {
			passed |= r.metrics
		}
		forgotten = forgotten && s.Time < r.at
	}
	if metrics&^passed == 0 {
		return false
	}
	if !forgotten {
		p.passes.add(pass{at: s.Time, metrics: metrics})
	}
	if s.Time == p.Seen {
		p.Kept = s.Time
	}
	return true
}

func (p *passes) add(r pass) {
	copy(p[1:], p[:])
	p[0] = r
}
