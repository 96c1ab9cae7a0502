// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Memory decides on snapshots as memory climbs.
//
// Steps begin at half the limit, and a steady climb takes them at about 50, 66,
// 76, 84, 89, 92, 96 and 99%. They are measured in the process's own RSS, so a
// neighbour or page cache in the cgroup makes them shorter but does not use them up.
type Memory struct {
	mark    mark
	repeats budget
}

// firstDoubling is above the RSS of a collector that is merely warming up.
const firstDoubling = 256 << 20

// Observe judges one sample. Where nobody has set a limit, the kill comes when
// the host runs out, which its other processes may cause long before this one
// has half. So there each doubling of RSS is a step too.
func (m *Memory) Observe(s profilestore.Sample, source profilestore.LimitSource) Verdict {
	if source == profilestore.LimitHost && s.RSS >= max(2*m.mark.record, firstDoubling) {
		m.mark.set(s.RSS)
		return Capture
	}
	if s.Limit <= 0 {
		return Quiet
	}
	m.mark.settle(s.Time, s.RSS, m.mark.level-s.Limit/10)
	step := max(
		(s.Limit-s.Usage)*45/100,
		(s.Limit-s.RSS)*15/100,
		s.Limit*35/1000,
		(s.RSS-s.Limit)/2, // The limit was wrong, so steps grow again.
	)
	if s.Usage < s.Limit/2 || s.RSS < m.mark.level+step {
		return Quiet
	}
	// Most of the budget for repeated climbs is kept for the top.
	burst := 8
	if s.Usage < s.Limit*3/4 {
		burst = 2
	}
	if s.RSS < m.mark.record+step && !m.repeats.spend(s.Time, burst) {
		m.mark.level = s.RSS
		return OverBudget
	}
	m.mark.set(s.RSS)
	return Capture
}

// traceEvery, give or take a look, is the longest gap in a run's trace, and so the error in its time of death.
const traceEvery = 10 * time.Second

// WorthTracing reports whether now adds to a trace whose last sample is last.
func WorthTracing(last, now profilestore.Sample) bool {
	change := max(now.Usage-last.Usage, last.Usage-now.Usage)
	notable := max(now.Usage/20, 4<<20)
	if now.Limit > 0 {
		notable = min(notable, now.Limit/100)
	}
	return change > notable || now.Limit != last.Limit || now.Time.Sub(last.Time) >= traceEvery
}

// goroutineCost is twice what the goroutine profile allocates for each goroutine.
const goroutineCost = 512

// RoomForGoroutines reports whether the goroutine profile can be taken without
// bringing the kill nearer. A small one always can, as it costs less than a heap profile.
func RoomForGoroutines(s profilestore.Sample) bool {
	return s.Limit <= 0 || s.Goroutines <= FewGoroutines || s.Goroutines*goroutineCost < s.Limit-s.Usage
}

// Headroom is how much more memory a process can use for work that can be refused.
// Any such work makes garbage, and so lets the heap grow by beforeGC. If that
// alone would pass the limit, there is none.
func Headroom(s profilestore.Sample, beforeGC int64) int64 {
	if s.Limit <= 0 {
		return math.MaxInt64
	}
	free := s.Limit - s.Usage
	if beforeGC >= free {
		return 0
	}
	return free
}
