// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

const quickCPU = "cpu: {interval: 300ms, duration: 100ms}"

func descriptors(t *testing.T, c *rig.Collector) int {
	t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.PID()))
	require.NoError(t, err)
	return len(entries)
}

func get(t *testing.T, url string) []byte {
	t.Helper()
	resp, err := http.Get(url)
	require.NoError(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, string(body))
	return body
}

func TestAHundredReloadsAreOneRun(t *testing.T) {
	dir, stock, web := t.TempDir(), rig.Endpoint(t), rig.Endpoint(t)
	extensions := profiler(dir, fmt.Sprintf("http: {endpoint: %q}", web)) + fmt.Sprintf(", pprof: {endpoint: %q}", stock)
	c := rig.Start(t, config(rig.Endpoint(t), extensions, "selfprofiler, pprof"))
	awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap)
	c.Reload()
	goroutines, files := rig.Goroutines(t, stock), descriptors(t, c)
	for range 99 {
		c.Reload()
	}
	rig.Until(t, "goroutines and descriptors to return to their earlier number", func() bool {
		return rig.Goroutines(t, stock) <= goroutines+2 && descriptors(t, c) <= files+2
	})
	assert.Contains(t, string(get(t, "http://"+web+"/report.json")), `"running"`)
	c.Kill()

	run := onlyRun(t, dir)
	assert.Equal(t, 100, run.Reloads)
	assert.Equal(t, profilestore.Killed, run.Outcome, "a reload is no clean end")
	assert.NotContains(t, c.Log(), diedLine)
	assert.Empty(t, regexp.MustCompile(`\t(warn|error)\t.*selfprofiler.*`).FindString(c.Log()))
}

func TestItSharesTheProcessWithThePprofExtension(t *testing.T) {
	dir, stock := t.TempDir(), rig.Endpoint(t)
	extensions := profiler(dir, quickCPU) + fmt.Sprintf(", pprof: {endpoint: %q}", stock)
	c := rig.Start(t, config(rig.Endpoint(t), extensions, "selfprofiler, pprof"))
	awaitSnapshot(t, dir, c, profilestore.TriggerInterval, profilestore.CPU)
	_, err := profile.ParseData(get(t, "http://"+stock+"/debug/pprof/heap"))
	require.NoError(t, err)
	c.Stop()
	requireWhole(t, openStore(t, dir), onlyRun(t, dir))
}

func TestItLeavesTheCPUProfilerToSaveToFile(t *testing.T) {
	for _, order := range []string{"selfprofiler, pprof", "pprof, selfprofiler"} {
		t.Run(order, func(t *testing.T) {
			dir, saved := t.TempDir(), filepath.Join(t.TempDir(), "cpu.pprof")
			extensions := profiler(dir, quickCPU+", interval: 100ms, profiles: [heap, cpu, block], block_profile_fraction: 1") +
				fmt.Sprintf(", pprof: {endpoint: %q, save_to_file: %q}", rig.Endpoint(t), saved)
			c := rig.Start(t, config(rig.Endpoint(t), extensions, order))
			c.Reload()
			rig.Until(t, "skipped CPU profiles", func() bool { return counter(c, "profiles_skipped", "profile", "cpu", "reason", "busy") >= 2 })
			c.Stop()

			data, err := os.ReadFile(saved)
			require.NoError(t, err)
			theirs, err := profile.ParseData(data)
			require.NoError(t, err)
			assert.Greater(t, theirs.DurationNanos, int64(300e6), "we must not have stopped it")

			run := onlyRun(t, dir)
			assert.Empty(t, run.With(profilestore.CPU))
			blocks := run.With(profilestore.Block)
			last, _ := blocks[len(blocks)-1].Profile(profilestore.Block)
			ours := storetest.ReadProfile(t, openStore(t, dir), last.Path)
			assert.Contains(t, ours.String(), "(*profiler).onSchedule", "the pprof extension's rate of 0 must not win")
		})
	}
}

func TestTwoCollectorsShareADirectory(t *testing.T) {
	dir := t.TempDir()
	const settings = "interval: 100ms, retention: {max_size_mib: 1}"
	one, two := profiled(t, dir, settings).Start(t), profiled(t, dir, settings).Start(t)
	rig.Until(t, "both to prune", func() bool {
		return counter(one, "snapshots_deleted") > 5 && counter(two, "snapshots_deleted") > 5
	})
	for _, c := range []*rig.Collector{one, two} {
		assert.Equal(t, profilestore.Running, awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap).Outcome)
		assert.NotContains(t, c.Log(), diedLine)
	}

	one.Kill()
	three := profiled(t, dir, settings).Start(t)
	three.WaitLog(diedLine)
	three.Stop()
	two.Stop()
	assert.Equal(t, 1, strings.Count(three.Log(), diedLine))
	var outcomes []profilestore.Outcome
	for _, run := range runsIn(t, dir) {
		outcomes = append(outcomes, run.Outcome)
	}
	assert.Equal(t, []profilestore.Outcome{profilestore.Clean, profilestore.Clean, profilestore.Killed}, outcomes)
	assert.LessOrEqual(t, sizeOf(t, dir), int64(mib))
}

// sizeOf adds up every file, ours or not, in blocks of 4 KiB as on disk.
func sizeOf(t *testing.T, dir string) (size int64) {
	t.Helper()
	require.NoError(t, filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += (info.Size() + 4095) &^ 4095
		}
		return err
	}))
	return size
}
