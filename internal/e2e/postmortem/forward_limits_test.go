// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package postmortem

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func acceptAll(pprofile.Profiles) int { return http.StatusOK }

// addUpInUse accepts each request, and adds its bytes in use to total.
func addUpInUse(total *atomic.Int64) func(pprofile.Profiles) int {
	return func(batch pprofile.Profiles) int {
		for _, bytes := range inUseByLeaf(batch) {
			total.Add(bytes)
		}
		return http.StatusOK
	}
}

// sidecar is a collector with the receiver and no extension, so that all it does is the receiver's.
func sidecar(dir string, backend *choosyBackend) rig.Setup {
	return rig.Setup{Args: []string{profilesGate}, Config: fmt.Sprintf(`
receivers: {selfprofiler: {directory: %q, poll_interval: 100ms}}
exporters: {otlp_http: {endpoint: %q, sending_queue: {enabled: false}, retry_on_failure: {enabled: false}}}
service: {pipelines: {profiles: {receivers: [selfprofiler], exporters: [otlp_http]}}}
`, dir, backend.url)}
}

// forwardingPeak runs a sidecar until await returns, and returns its peak RSS in MiB.
func forwardingPeak(t *testing.T, dir string, backend *choosyBackend, await func(*testing.T, *rig.Collector)) int {
	c := sidecar(dir, backend).Start(t)
	defer c.Kill()
	await(t, c)
	return c.PeakMiB()
}

// forwardingCost returns how many MiB more it takes to forward dir than to forward one small run.
func forwardingCost(t *testing.T, dir string, backend *choosyBackend, await func(*testing.T, *rig.Collector)) int {
	small := t.TempDir()
	storetest.Leak(t, small, 0, storetest.SpanMetrics)
	base := forwardingPeak(t, small, newChoosyBackend(t, acceptAll), awaitNothingPending)
	peak := forwardingPeak(t, dir, backend, await)
	t.Logf("peak RSS: %d MiB, and %d MiB for one small run", peak, base)
	return peak - base
}

func filesOfRun(t *testing.T, dir, pattern string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "run-*", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func TestForwardingInflatedFilesCostsLittle(t *testing.T) {
	dir := t.TempDir()
	run := storetest.Leak(t, dir, 0, storetest.SpanMetrics)
	heaps := filesOfRun(t, dir, "*.heap.pb.gz")
	for i, entry := range []string{"samples", "locations"} {
		require.NoError(t, os.WriteFile(heaps[1+i], storetest.Inflated(storetest.EmptyEntries[entry], 8_000_000), 0o600))
	}
	backend := newChoosyBackend(t, acceptAll)
	assert.Less(t, forwardingCost(t, dir, backend, awaitNothingPending), 20)
	assert.Len(t, backend.requests(run.ID()), 4)
}

func TestForwardingALargeProfileCostsLittleAndLosesNothing(t *testing.T) {
	const stacks = 200_000
	dir := t.TempDir()
	run := storetest.Start(t, dir, 0)
	large := storetest.LargeHeap(stacks)
	// The second is read against the first, for its increase.
	for range 2 {
		_, err := run.Snapshot(time.Now(), profilestore.TriggerInterval, profilestore.Details{}, profilestore.Source{Kind: profilestore.Heap, Write: large.Write})
		require.NoError(t, err)
	}
	var inUse atomic.Int64
	backend := newChoosyBackend(t, addUpInUse(&inUse))
	assert.Less(t, forwardingCost(t, dir, backend, awaitNothingPending), 60)
	assert.Equal(t, int64(2*stacks/10*storetest.MiB/2), inUse.Load())
}

// writeLongRun writes a dead run whose snapshots have two files each.
func writeLongRun(t *testing.T, dir string, snapshots int) {
	run := storetest.Start(t, dir, 0)
	classes := map[string]int64{}
	for i := range 14 {
		classes[fmt.Sprint("metadata/class", i)] = 1
	}
	run.Take(profilestore.TriggerInterval, storetest.Moment{Adjust: func(d *profilestore.Details) { d.Classes = classes }})
	for _, file := range filesOfRun(t, dir, "*-000001-*") {
		for seq := 2; seq <= snapshots; seq++ {
			name := strings.Replace(filepath.Base(file), "-000001-", fmt.Sprintf("-%06d-", seq), 1)
			require.NoError(t, os.Link(file, filepath.Join(filepath.Dir(file), name)))
		}
	}
	run.Kill()
}

// forwardLongRun sends that many of the files of 12,000 snapshots, and checks what that costs.
func forwardLongRun(t *testing.T, files int64) {
	dir := t.TempDir()
	writeLongRun(t, dir, 12_000)
	var requests atomic.Int64
	backend := newChoosyBackend(t, func(pprofile.Profiles) int {
		requests.Add(1)
		return http.StatusOK
	})
	await := func(t *testing.T, _ *rig.Collector) {
		for seen := requests.Load(); seen < files; seen = requests.Load() {
			rig.Until(t, "the next file", func() bool { return requests.Load() > seen })
		}
	}
	assert.Less(t, forwardingCost(t, dir, backend, await), 20)
}

// The receiver reads the directory more than once for this many files.
func TestForwardingMemoryDoesNotFollowTheDirectory(t *testing.T) { forwardLongRun(t, 1000) }

func TestAStalledDiskDoesNotHoldUpTheReceiversReload(t *testing.T) {
	for _, stalled := range []string{"checkpoint", "snapshot"} {
		t.Run(stalled, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			run := storetest.Leak(t, dir, 0, storetest.SpanMetrics)
			path := filepath.Join(dir, "checkpoint-selfprofiler.json")
			require.NoError(t, os.WriteFile(path, []byte(`{"format":1,"runs":{}}`), 0o600))
			if stalled == "snapshot" {
				path = filesOfRun(t, dir, "*.heap.pb.gz")[2]
			}
			stall := rig.StallFile(t, path)

			backend := newChoosyBackend(t, acceptAll)
			c := sidecar(dir, backend).Start(t)
			stall.AwaitOpening()
			if stalled == "snapshot" {
				c.WaitLog("The disk is slow or stalled")
			}
			c.Reload()
			assert.Contains(t, c.Log(), "Shutdown goes on without waiting")

			stall.End()
			rig.Until(t, "every file", func() bool { return len(backend.requests(run.ID())) == 6 })
			c.Stop()
			for key, count := range backend.requests(run.ID()) {
				assert.Equal(t, 1, count, key)
			}
		})
	}
}

func TestAnotherFileAtTheCheckpointsPathIsLeftAlone(t *testing.T) {
	const text = "receivers:\n  otlp:\n"
	dir := t.TempDir()
	run := storetest.Leak(t, dir, 0, storetest.SpanMetrics)
	path := rig.WriteFile(t, "config.yaml", text)
	backend := newChoosyBackend(t, acceptAll)
	setup := sidecar(dir, backend)
	setup.Overlay = fmt.Sprintf("receivers: {selfprofiler: {checkpoint_file: %q}}", path)
	c := setup.Start(t)
	awaitNothingPending(t, c)
	c.Stop()

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, text, string(content))
	assert.Contains(t, c.Log(), "is left alone")
	assert.Len(t, backend.requests(run.ID()), 6)
}
