// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const (
	// smoothing is the time constant of usage. After the default min_dwell, a
	// burst at start-up has shrunk to a twentieth.
	smoothing = 3 * minute
	// hysteresis is the share of a threshold that keeps a process in its ring.
	hysteresis = 0.8
	// Readings beyond these are garbage, and would take hours to fade.
	maxCores = 1 << 14
	maxBytes = 1 << 46
)

// smooth moves an average towards a value. No reading outweighs all before it.
func smooth(average float32, value float64, gap int64) float32 {
	weight := float32(min(gap, smoothing))
	average += (float32(value) - average) * weight / (weight + float32(smoothing))
	if average < 1e-9 {
		return 0 // An idle process would decay into denormals, which are slow.
	}
	return average
}

// read folds in a sighting's readings. Each has its own timestamp, so split and
// repeated scrapes come out right.
func (p *process) read(s *Sighting) {
	for i := range s.CPU {
		if r := &s.CPU[i]; r.At > p.CPU[i].At {
			p.readCPU(&p.CPU[i], r)
		}
	}
	if r, m := &s.Memory, &p.Memory; r.At > m.At && r.Value < maxBytes {
		if m.At == 0 {
			m.Bytes = float32(r.Value)
		} else {
			m.Bytes = smooth(m.Bytes, r.Value, r.At-m.At)
		}
		m.At = r.At
		lower(&p.Floors.Tiers[0], uint32(min(r.Value/ringstore.FloorUnit, ringstore.MaxFloor)))
	}
}

func (p *process) readCPU(c *ringstore.Counter, r *Reading) {
	last, gap := *c, r.At-c.At
	c.At, c.Seconds = r.At, 0
	// A negative rate stands for an unknown one.
	rate := -1.0
	switch {
	case r.Kind == Gauge:
		rate = r.Value
	case r.Kind == Cumulative && r.Value < last.Seconds:
		// This is a reset, a failed reading, or another process with the same identity. After
		// the last two the next reading is high again, by a lifetime's CPU, so it only starts anew.
		c.At = 0
		if p.senders.several() {
			*c = ringstore.Counter{}
		}
	case r.Kind == Cumulative:
		c.Seconds = r.Value
		if last.At != 0 {
			rate = (r.Value - last.Seconds) * float64(second) / float64(gap)
		}
	case r.Start != 0 && r.Start < r.At:
		rate = r.Value * float64(second) / float64(r.At-r.Start)
	case last.At != 0:
		rate = r.Value * float64(second) / float64(gap)
	}
	switch {
	case rate < 0 || rate > maxCores:
	case c.Rated:
		c.Rate = smooth(c.Rate, rate, gap)
	default:
		c.Rate, c.Rated = float32(rate), true
	}
	// A mode that is no longer reported must not count for ever.
	for i := range p.CPU {
		if other := &p.CPU[i]; last.At != 0 && other.At < last.At-lateness && other.At != 0 {
			*other = ringstore.Counter{}
		}
	}
}

func (p *process) counterFell(s *Sighting) bool {
	for i := range s.CPU {
		if r := &s.CPU[i]; r.At != 0 && r.Kind == Cumulative && r.Value < p.CPU[i].Seconds {
			return true
		}
	}
	return false
}

// restarted reports whether the PID now belongs to another process. A later start
// alone does not show it: some sources stamp their own start on every series.
func (p *process) restarted(s *Sighting) bool {
	for i := range s.CPU {
		if r, c := &s.CPU[i], &p.CPU[i]; r.Start > c.At && r.Kind == Cumulative && r.Value < c.Seconds {
			return true
		}
	}
	return false
}

// usageRing returns the first ring whose threshold the process reaches. It is not
// known while a CPU counter still lacks its second reading, or nothing was read.
func (p *process) usageRing(rings *Rings) (ring uint8, known bool) {
	for i := range p.CPU {
		if c := &p.CPU[i]; c.At != 0 && !c.Rated {
			return 0, false
		}
	}
	cores, known := p.Cores()
	if !known && p.Memory.At == 0 {
		return 0, false
	}
	for ring = 1; ring < Idle; ring++ {
		share := 1.0
		if ring >= p.Usage && p.Basis != ringstore.ReasonNew {
			share = hysteresis
		}
		if cores >= share*rings[ring].MinCores || float64(p.Memory.Bytes) >= share*rings[ring].MinBytes {
			break
		}
	}
	return ring, true
}

// average moves a baseline on by its nth window. Until an hour or a day is full, it is the plain mean.
func average(b *ringstore.Baseline, n int64, p *process) {
	if *b == (ringstore.Baseline{}) {
		n = 1
	}
	perHour, perDay := float32(min(n, hour/window)), float32(min(n, 24*hour/window))
	cores, _ := p.Cores()
	b.CoresHour += (float32(cores) - b.CoresHour) / perHour
	b.CoresDay += (float32(cores) - b.CoresDay) / perDay
	b.BytesHour += (p.Memory.Bytes - b.BytesHour) / perHour
	b.BytesDay += (p.Memory.Bytes - b.BytesDay) / perDay
}
