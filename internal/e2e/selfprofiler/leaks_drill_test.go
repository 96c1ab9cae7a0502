// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package selfprofiler

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// sighting is what one killed run left behind.
type sighting struct {
	// share is the part of the leak at the kill that the last heap profile shows, or 0 if it does not rank it first.
	share float64
	// rate is what the leak achieved, in MiB a second.
	rate    float64
	outcome profilestore.Outcome
}

func leakUntilKilled(t *testing.T, mode string, rateMiB int) sighting {
	const limitMiB = 512
	dir, progress := t.TempDir(), filepath.Join(t.TempDir(), "progress")
	// The delay varies, so that the leak meets the watcher at any phase.
	c := leaking(t, dir, assumedLimit(limitMiB),
		fmt.Sprintf("live_mib: 150, mode: %s, rate_mib: %d, delay: %dms, progress_file: %q", mode, rateMiB, 500+rand.N(200), progress)).Start(t)
	c.KillAtRSS(limitMiB * mib)
	require.ErrorContains(t, c.Wait(), "killed")

	text, err := os.ReadFile(progress)
	require.NoError(t, err)
	var leakedMiB, micros float64
	_, err = fmt.Sscan(string(text), &leakedMiB, &micros)
	require.NoError(t, err)

	last, err := filepath.Rel(dir, lastHeapFile(t, dir))
	require.NoError(t, err)
	heap, err := decode.Open(openStore(t, dir), last)
	require.NoError(t, err)
	sums, err := suspect.Sum(heap.Tables, suspect.HeapBytes, heap.Each)
	require.NoError(t, err)
	seen := sighting{rate: leakedMiB / micros * 1e6, outcome: onlyRun(t, dir).Outcome}
	// Against an empty baseline the leak must outweigh the 150 MiB that are live.
	if ranked := suspect.Rank(suspect.Sums{}, sums, mib); len(ranked) > 0 && strings.Contains(ranked[0].Functions[0].Name, "(*leak).leak") {
		seen.share = float64(ranked[0].Functions[0].Growth) / mib / leakedMiB
	}
	return seen
}

// tenLeaks describes ten runs, and counts those that show at least want of the leak.
func tenLeaks(t *testing.T, mode string, rateMiB int, want float64) (caught int, achieved float64, summary string) {
	var shares, rates []float64
	likelyOOMs := 0
	for range 10 {
		seen := leakUntilKilled(t, mode, rateMiB)
		shares, rates = append(shares, seen.share), append(rates, seen.rate)
		if seen.share >= want {
			caught++
		}
		if seen.outcome == profilestore.LikelyOOM {
			likelyOOMs++
		}
	}
	achieved = median(rates)
	return caught, achieved, fmt.Sprintf("%d of 10; %.0f to %.0f%% of the leak; ran at %.0f MiB/s; %d likely_oom",
		caught, 100*slices.Min(shares), 100*slices.Max(shares), achieved, likelyOOMs)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func TestDrillFastLeaks(t *testing.T) {
	table := rig.NewTable(t, "Fast leaks: 150 MiB live, killed at 512 MiB")
	for _, c := range []struct {
		rate int
		want float64
	}{{20, 0.75}, {100, 0.75}, {500, 0.6}} {
		t.Run(fmt.Sprint(c.rate), func(t *testing.T) {
			caught, _, summary := tenLeaks(t, "heap", c.rate, c.want)
			table.Check(fmt.Sprintf("%d MiB/s", c.rate), summary, fmt.Sprintf("10 of 10 with %.0f%%", 100*c.want), caught == 10)
		})
	}
	for _, mode := range []string{"heap", "buffers"} {
		t.Run("fastest "+mode, func(t *testing.T) {
			table.Note(mode+": fastest with 60% in 10 of 10", fastestCaught(t, table, mode))
		})
	}
}

func fastestCaught(t *testing.T, table *rig.Table, mode string) string {
	fastest := "none of these"
	for _, rate := range []int{500, 750, 1000, 1500, 2000, 4000} {
		caught, achieved, summary := tenLeaks(t, mode, rate, 0.6)
		table.Note(fmt.Sprintf("%s: %d MiB/s", mode, rate), summary)
		if caught < 10 {
			break
		}
		fastest = fmt.Sprintf("%.0f MiB/s", achieved)
		if achieved < 0.7*float64(rate) {
			return fastest + ", and this machine leaks no faster"
		}
	}
	return fastest
}

func TestDrillCrashLoop(t *testing.T) {
	const kills = 50
	dir := t.TempDir()
	// The collector writes as often as it may, and is under pressure for most of its life.
	setup := leaking(t, dir, assumedLimit(128)+", interval: 100ms, cpu: {interval: 200ms, duration: 100ms}, retention: {max_size_mib: 4}", "rate_mib: 60")
	random := rand.New(rand.NewPCG(1, 2))
	var first, latest *profilestore.Run
	var largest int64
	parsed := 0
	for range kills {
		c := setup.Launch(t)
		// From before the extension's start to near the limit.
		time.Sleep(time.Duration(random.Int64N(int64(1300 * time.Millisecond))))
		c.Kill()

		largest = max(largest, sizeOf(t, dir))
		for _, run := range runsIn(t, dir) {
			parsed += requireWhole(t, openStore(t, dir), run)
			if run.PID == c.PID() && len(run.Snapshots) > 0 {
				latest = run
				if first == nil {
					first = run
				}
			}
		}
	}
	// The next start prunes once more, and reports.
	last := setup.Start(t)
	awaitSnapshot(t, dir, last, profilestore.TriggerStart, profilestore.Heap)
	last.Stop()

	table := rig.NewTable(t, "Crash loop: 50 kills at random moments")
	table.Note("profiles parsed after the kills, none damaged", fmt.Sprint(parsed))
	table.Check("largest size of the directory", fmt.Sprintf("%.2f MiB", float64(largest)/mib), "at most 4 MiB", largest <= 4*mib)
	left := len(runsIn(t, dir))
	table.Check("runs left", fmt.Sprint(left), "retention had to delete some", left < kills-10)
	for i, was := range []*profilestore.Run{first, latest} {
		now, err := openStore(t, dir).Run(was.ID)
		require.NoError(t, err)
		requireWhole(t, openStore(t, dir), now)
		table.Check([]string{"first crash", "latest crash"}[i], fmt.Sprintf("%d of %d snapshots, %s", len(now.Snapshots), len(was.Snapshots), now.Outcome),
			"whole", len(now.Snapshots) == len(was.Snapshots) && now.Outcome.Died())
	}
}
