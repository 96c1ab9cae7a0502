// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package selfprofiler tests what the extension captures, and how it stands up to trouble.
package selfprofiler

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

const (
	mib = 1 << 20

	diedLine        = "An earlier run of the collector died"
	cannotWriteLine = "Cannot write snapshots"
	recoveredLine   = "The selfprofiler works again"
)

// config is a collector that takes traces at otlp and drops them. extensions is
// the inside of a YAML flow mapping, and enabled that of a flow sequence.
func config(otlp, extensions, enabled string) string {
	return fmt.Sprintf(`
extensions: {%s}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {nop: {}}
service:
  extensions: [%s]
  pipelines: {traces: {receivers: [otlp], exporters: [nop]}}
`, extensions, otlp, enabled)
}

func profiler(dir, settings string) string {
	return fmt.Sprintf("selfprofiler: {directory: %q, %s}", dir, settings)
}

// profiled is the reference collector with the selfprofiler.
func profiled(t *testing.T, dir, settings string) rig.Setup {
	return rig.Setup{Config: config(rig.Endpoint(t), profiler(dir, settings), "selfprofiler")}
}

// leaking is the collector that also has the leak extension.
func leaking(t *testing.T, dir, settings, leak string) rig.Setup {
	return rig.Setup{
		Binary: rig.Binary(t, "otelcol-leak"),
		Config: config(rig.Endpoint(t), profiler(dir, settings)+", leak: {"+leak+"}", "selfprofiler, leak"),
	}
}

func assumedLimit(limitMiB int) string {
	return fmt.Sprintf("memory: {assumed_limit_mib: %d}", limitMiB)
}

func openStore(t *testing.T, dir string) *profilestore.Store {
	t.Helper()
	store, err := profilestore.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

// runsIn reads the runs, newest first. There are none if the directory is missing.
func runsIn(t *testing.T, dir string) []*profilestore.Run {
	t.Helper()
	store, err := profilestore.Open(dir)
	if os.IsNotExist(err) {
		return nil
	}
	require.NoError(t, err)
	defer store.Close()
	runs, problems, err := store.Runs()
	require.NoError(t, err)
	require.Empty(t, problems)
	return runs
}

func onlyRun(t *testing.T, dir string) *profilestore.Run {
	t.Helper()
	runs := runsIn(t, dir)
	require.Len(t, runs, 1)
	return runs[0]
}

// awaitSnapshot waits until the run of c has a whole snapshot with that trigger and kind, and returns the run.
func awaitSnapshot(t *testing.T, dir string, c *rig.Collector, trigger profilestore.Trigger, kind profilestore.Kind) (found *profilestore.Run) {
	t.Helper()
	rig.Until(t, fmt.Sprintf("a %s profile on %s", kind, trigger), func() bool {
		for _, run := range runsIn(t, dir) {
			if run.PID == c.PID() {
				found = run
				return slices.ContainsFunc(found.With(kind), func(s profilestore.Snapshot) bool { return s.Trigger == trigger && s.Complete })
			}
		}
		return false
	})
	return found
}

// requireWhole parses every file of a run, and returns how many profiles it has.
func requireWhole(t *testing.T, store *profilestore.Store, run *profilestore.Run) (profiles int) {
	t.Helper()
	require.Empty(t, run.Problems)
	for _, s := range run.Snapshots {
		for _, p := range s.Profiles {
			storetest.ReadProfile(t, store, p.Path)
			profiles++
		}
	}
	return profiles
}

// lastHeapFile finds it as an operator would, by name.
func lastHeapFile(t *testing.T, dir string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, "*", "*heap*.pb.gz"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return slices.Max(files)
}

// counter is the sum of one of the extension's own metrics.
func counter(c *rig.Collector, name string, labels ...string) float64 {
	return c.Telemetry().Select("otelcol_selfprofiler_"+name, labels...).Sum()
}
