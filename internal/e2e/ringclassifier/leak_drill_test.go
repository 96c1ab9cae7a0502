// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package ringclassifier

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

var (
	leakSeed   = flag.Uint64("leak.seed", 20261, "seed of the traces; seeds below 100 are for tuning, and are never reported")
	leakTraces = flag.Int("leak.traces", 500, "traces of each kind")
	leakScrape = flag.Duration("leak.scrape", 2*time.Minute, "time between scrapes")
)

// harsher holds kinds that have no target. Their rates show the limits of the method.
var harsher = []kind{
	{name: "all five kinds at once", draw: func(r *rand.Rand) trace {
		return sumOf(drawSawtooth(r), drawWarmUp(r), drawCycle(r), drawStep(r), drawNoise(r))
	}},
	{name: "sawtooth up to 2 GiB and 6 h", draw: func(r *rand.Rand) trace { return sawtooth(r, upTo(r, 10, 2048), upTo(r, 0.02, 6)) }},
	{name: "sawtooth up to 500 MiB and 48 h", draw: func(r *rand.Rand) trace { return sawtooth(r, upTo(r, 10, 500), upTo(r, 0.02, 48)) }},
	{name: "warm-up of up to 2 GiB within 6 h", draw: func(r *rand.Rand) trace { return warmUp(r, upTo(r, 50, 2048), upTo(r, 0.02, 6)) }},
	{name: "daily cycle up to 4 GiB", draw: func(r *rand.Rand) trace { return cycle(r, upTo(r, 20, 4096), 24) }},
	{name: "weekly cycle up to 1 GiB", draw: func(r *rand.Rand) trace { return cycle(r, upTo(r, 20, 1024), 7*24) }},
	{name: "ten steps of up to 200 MiB", draw: func(r *rand.Rand) trace {
		steps := make([]trace, 10)
		for i := range steps {
			steps[i] = step(r, upTo(r, 20, 200))
		}
		return sumOf(steps...)
	}},
	{name: "random walk of up to 50 MiB a day", draw: func(r *rand.Rand) trace { return walk(r, upTo(r, 1, 50)) }},

	{"1 GiB an hour under a 500 MiB sawtooth of up to 6 h", func(r *rand.Rand) trace {
		return sumOf(leak(1024), sawtooth(r, 500, upTo(r, 0.02, 6)))
	}, day},
	{"300 MiB an hour, with noise", func(r *rand.Rand) trace { return sumOf(leak(300), drawNoise(r)) }, 2 * day},
	{"30 MiB an hour, with noise", func(r *rand.Rand) trace { return sumOf(leak(30), drawNoise(r)) }, 2 * day},
	{"100 MiB a day under all five healthy kinds", func(r *rand.Rand) trace {
		return sumOf(leak(100.0/24), drawSawtooth(r), drawWarmUp(r), drawCycle(r), drawStep(r), drawNoise(r))
	}, 14 * day},
	{"8 MiB a day, with noise", func(r *rand.Rand) trace { return sumOf(leak(8.0/24), drawNoise(r)) }, 25 * day},
}

func TestDrillLeakRates(t *testing.T) {
	s := study{seed: *leakSeed, traces: *leakTraces, scrape: *leakScrape}
	table := rig.NewTable(t, fmt.Sprintf("Suspected, of %d synthetic traces each (seed %d, scraped every %s)", s.traces, s.seed, s.scrape))
	for i, k := range slices.Concat(healthy, leaking, harsher) {
		after, late := s.suspected(t, k)
		name, measured := "healthy: "+k.name, fmt.Sprintf("%.1f%%", 100*float64(len(after))/float64(s.traces))
		if k.within == 0 {
			measured += fmt.Sprintf(" ever, %.1f%% in week two", 100*float64(late)/float64(s.traces))
		} else {
			name = "leak: " + k.name
			measured += fmt.Sprintf(" within %.0f h", k.within.Hours())
			if len(after) > 0 {
				measured += fmt.Sprintf(", median %.1f h", median(after).Hours())
			}
		}
		switch {
		case i < len(healthy):
			table.Check(name, measured, "at most 1%", len(after) <= s.traces/100)
		case i < len(healthy)+len(leaking):
			table.Check(name, measured, "all", len(after) == s.traces)
		default:
			table.Note(name, measured)
		}
	}
}
