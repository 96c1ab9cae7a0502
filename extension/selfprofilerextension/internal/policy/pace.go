// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Waking an idle process costs a hundred times what the poll does, so these
// bounds are the extension's idle cost. They were chosen with TestDrillCostIdle and TestDrillFastLeaks.
const (
	// Polls are close enough that the headroom outlasts the wait, if memory grows by
	// assumedWallRate bytes a second, or by assumedCPURate bytes a second of CPU time.
	assumedWallRate = 100 << 20
	assumedCPURate  = 4 << 30

	slowestPoll = 5 * time.Second
	// steadyPoll is the shortest wait while memory does not grow, and fastestPoll while it does.
	steadyPoll  = 500 * time.Millisecond
	fastestPoll = 5 * time.Millisecond

	maxCPUWait = 500 * time.Millisecond
	minCPUWait = 20 * time.Millisecond

	// MinBusyPoll is the least time between two polls that CPU time causes, since many cores use that up quickly.
	MinBusyPoll = 50 * time.Millisecond
)

// Wait is the time until the next poll, by two clocks. The first to run out ends it.
type Wait struct {
	Wall time.Duration
	// CPU counts the CPU time of the process. Memory cannot grow unless the process runs,
	// so this clock leaves an idle collector asleep, and still catches a sudden leak at once.
	CPU time.Duration
}

// Pace decides when to poll memory: sooner as headroom shrinks, and sooner
// again while memory is climbing toward the limit.
type Pace struct {
	before profilestore.Sample
	// rate is the recent growth in bytes a second. It halves each second, so a pause does not end a climb.
	rate float64
}

// Observe takes the sample of each poll.
func (p *Pace) Observe(s profilestore.Sample) Wait {
	if passed := s.Time.Sub(p.before.Time).Seconds(); passed > 0 && !p.before.Time.IsZero() {
		p.rate = max(p.rate*math.Exp2(-passed), float64(s.RSS-p.before.RSS)/passed)
	}
	p.before = s
	if s.Limit <= 0 {
		return Wait{slowestPoll, maxCPUWait}
	}
	// A process may sit at an assumed limit, or above it.
	headroom := float64(max(s.Limit-s.Usage, s.Limit/20))
	wall := clampSeconds(headroom/assumedWallRate, steadyPoll, slowestPoll)
	if p.rate > 0 {
		wall = clampSeconds(headroom/p.rate/16, fastestPoll, wall)
	}
	return Wait{wall, clampSeconds(headroom/assumedCPURate, minCPUWait, maxCPUWait)}
}

func clampSeconds(seconds float64, least, most time.Duration) time.Duration {
	return time.Duration(min(max(seconds*float64(time.Second), float64(least)), float64(most)))
}
