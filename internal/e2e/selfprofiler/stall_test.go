// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

const notWaitingLine = "the collector does not wait for the selfprofiler"

// killedRun leaves a run that a real collector wrote, and returns its folder.
func killedRun(t *testing.T, dir string) string {
	c := profiled(t, dir, "").Start(t)
	id := awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap).ID
	c.Kill()
	return filepath.Join(dir, id)
}

// ourGoroutines counts those of the extension and of its HTTP handlers.
func ourGoroutines(t *testing.T, stock string) (n int) {
	for stack := range strings.SplitSeq(string(get(t, "http://"+stock+"/debug/pprof/goroutine?debug=2")), "\n\n") {
		if strings.Contains(stack, "bulkhead-otel/bulkhead/") {
			n++
		}
	}
	return n
}

// askAndLeave makes a request, and gives up on it as a browser's user would.
func askAndLeave(t *testing.T, url string) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	require.NoError(t, err)
	if resp, err := http.DefaultClient.Do(req); err == nil {
		require.NoError(t, resp.Body.Close())
	}
}

func TestAStalledFileOfAnOldRunHoldsUpNoReload(t *testing.T) {
	// The report reads both. Retention reads run.json too.
	for _, name := range []string{"trace.csv", "run.json"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, otlp, stock, page := t.TempDir(), rig.Endpoint(t), rig.Endpoint(t), rig.Endpoint(t)
			stalled := rig.StallFile(t, filepath.Join(killedRun(t, dir), name))
			extensions := profiler(dir, fmt.Sprintf("interval: 200ms, http: {endpoint: %q}", page)) + fmt.Sprintf(", pprof: {endpoint: %q}", stock)
			c := rig.Start(t, config(otlp, extensions, "selfprofiler, pprof"))
			stalled.AwaitOpening()

			var first int
			for i := range 3 {
				askAndLeave(t, "http://"+page+"/")
				c.Reload()
				stalled.RequireLasting()
				require.NoError(t, rig.SendTraces(otlp, spans(0, 1)))
				rig.Until(t, "a routine snapshot", func() bool { return counter(c, "snapshots", "trigger", "interval") > 0 })
				if i == 0 {
					first = ourGoroutines(t, stock)
				}
			}
			rig.Until(t, "no more goroutines than after one reload", func() bool { return ourGoroutines(t, stock) <= first })
			stalled.RequireLasting()
			assert.Contains(t, c.Log(), notWaitingLine)

			stalled.End()
			c.WaitLog(diedLine)
			assert.Contains(t, string(get(t, "http://"+page+"/report.json")), `"killed"`)
			c.Stop()
			assert.Equal(t, 1, strings.Count(c.Log(), diedLine))
		})
	}
}

func TestSIGTERMEndsARunCleanlyWhileAnOldRunIsStalled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	stalled := rig.StallFile(t, filepath.Join(killedRun(t, dir), "lock"))
	c := profiled(t, dir, "").Start(t)
	stalled.AwaitOpening()
	c.Stop()
	stalled.RequireLasting()
	assert.Contains(t, c.Log(), notWaitingLine)
	stalled.End()
	assert.Equal(t, profilestore.Clean, runsIn(t, dir)[0].Outcome)
}

func TestAStallOfTheRunsOwnDirectoryHoldsUpNoReload(t *testing.T) {
	t.Parallel()
	dir, otlp := t.TempDir(), rig.Endpoint(t)
	c := oftenProfiled(dir, otlp).Start(t)
	id := awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap).ID
	// No lease can be had on a file that is open, so the lock is swapped. The writer then stalls as it takes it anew.
	swapped := filepath.Join(dir, "swapped")
	require.NoError(t, os.WriteFile(swapped, nil, 0o640))
	stalled := rig.StallFile(t, swapped)
	require.NoError(t, os.Rename(swapped, filepath.Join(dir, id, "lock")))
	stalled.AwaitOpening()

	c.Reload()
	stalled.RequireLasting()
	require.NoError(t, rig.SendTraces(otlp, spans(0, 1)))
	assert.Regexp(t, notWaitingLine+`.*"during": "start", "unfinished": \["run directory"\]`, c.Log())

	stalled.End()
	rig.Until(t, "the reload to be recorded", func() bool { return onlyRun(t, dir).Reloads == 1 })
	c.Kill()
	assert.Equal(t, profilestore.Killed, onlyRun(t, dir).Outcome, "a reload is no clean end")
}

func TestAStalledCertificateHoldsUpNoStart(t *testing.T) {
	t.Parallel()
	certificate := rig.WriteFile(t, "tls.pem", "")
	stalled := rig.StallFile(t, certificate)
	c := profiled(t, t.TempDir(), fmt.Sprintf("http: {endpoint: %q, tls: {cert_file: %q, key_file: %[2]q}}", rig.Endpoint(t), certificate)).Start(t)
	c.Stop()
	stalled.RequireLasting()
	assert.Contains(t, c.Log(), notWaitingLine)
}

// The stall holds each collector at the profile, so that it dies there as if the reading had killed it.
func TestAProfileThatKillsItsReaderIsTriedTwice(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	dead := storetest.Leak(t, dir, 0, storetest.SpanMetrics).ID()
	heap := lastHeapFile(t, dir)
	setup := profiled(t, dir, "retention: {max_age: 1000000h}")
	for range 2 {
		stalled := rig.StallFile(t, heap)
		c := setup.Start(t)
		stalled.AwaitOpening()
		c.Kill()
		stalled.End()
	}
	stalled := rig.StallFile(t, heap)
	c := setup.Start(t)
	c.WaitLog(`"run": "` + dead)
	stalled.RequireLasting()
	assert.Regexp(t, diedLine+`.*"outcome": "likely_oom".*2 runs died while they read them.*bulkhead profiles report`, c.Log())
}
