// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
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

// Observe judges one sample.
func (m *Memory) Observe(s profilestore.Sample) Verdict {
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

const (
	// surgeRate, in bytes a second, is the fastest growth that should not pass between two looks.
	surgeRate = 3 << 30
	// Steady memory is looked at every steadyLook to slowestLook. TestDrillCost set them.
	slowestLook = time.Second
	steadyLook  = 50 * time.Millisecond
	fastestLook = 5 * time.Millisecond
)

// NextLook is how long to wait after now, given the sample before it: less as
// headroom shrinks, and less again while memory is climbing toward the limit.
func NextLook(before, now profilestore.Sample) time.Duration {
	if now.Limit <= 0 {
		return slowestLook
	}
	headroom := float64(max(now.Limit-now.Usage, 0))
	wait := min(max(headroom/surgeRate, steadyLook.Seconds()), slowestLook.Seconds())
	if grown := now.RSS - before.RSS; grown > now.Limit/200 && !before.Time.IsZero() {
		untilLimit := headroom / float64(grown) * now.Time.Sub(before.Time).Seconds()
		wait = min(wait, max(untilLimit/16, fastestLook.Seconds()))
	}
	return time.Duration(wait * float64(time.Second))
}

// traceEvery is the longest gap in a run's trace, and so the error in its time of death.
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
