// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"math"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Waking an idle process costs a hundred times what the look does, so these
// bounds are the extension's idle cost. TestDrillCostIdle and TestDrillFastLeaks set them.
const (
	// Growth of creepRate bytes a second, or of surgeRate bytes a second of CPU
	// time, should not use up the headroom between two looks.
	creepRate = 100 << 20
	surgeRate = 4 << 30

	slowestLook, steadyLook, fastestLook = 5 * time.Second, 500 * time.Millisecond, 5 * time.Millisecond
	mostWork, leastWork                  = 500 * time.Millisecond, 20 * time.Millisecond

	// BusyLook is the least time between looks on account of CPU time, which many cores use up quickly.
	BusyLook = 50 * time.Millisecond
)

// Wait is the time until the next look, by two clocks. The first to run out ends it.
type Wait struct {
	Wall time.Duration
	// CPU is the process's own. Its memory cannot grow unless it works, so an
	// idle collector sleeps, and yet a sudden leak is seen at once.
	CPU time.Duration
}

// Pace decides when to look at memory: sooner as headroom shrinks, and sooner
// again while memory is climbing toward the limit.
type Pace struct {
	before profilestore.Sample
	// rate is the recent growth in bytes a second. It halves each second, so a pause does not end a climb.
	rate float64
}

// Observe takes each look's sample.
func (p *Pace) Observe(s profilestore.Sample) Wait {
	if passed := s.Time.Sub(p.before.Time).Seconds(); passed > 0 && !p.before.Time.IsZero() {
		p.rate = max(p.rate*math.Exp2(-passed), float64(s.RSS-p.before.RSS)/passed)
	}
	if p.before = s; s.Limit <= 0 {
		return Wait{slowestLook, mostWork}
	}
	// A process may sit at an assumed limit, or above it.
	headroom := float64(max(s.Limit-s.Usage, s.Limit/20))
	wall := within(headroom/creepRate, steadyLook, slowestLook)
	if p.rate > 0 {
		wall = within(headroom/p.rate/16, fastestLook, wall)
	}
	return Wait{wall, within(headroom/surgeRate, leastWork, mostWork)}
}

func within(seconds float64, least, most time.Duration) time.Duration {
	return time.Duration(min(max(seconds*float64(time.Second), float64(least)), float64(most)))
}
