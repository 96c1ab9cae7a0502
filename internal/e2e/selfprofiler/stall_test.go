// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

const notWaitingLine = "the collector does not wait for the selfprofiler"

// stall makes each opening of a file wait, as on a disk that does not answer.
// It is a write lease, which the kernel ends 45 seconds after the first opening.
type stall struct {
	t    *testing.T
	file *os.File
}

func stallFile(t *testing.T, path string) stall {
	t.Helper()
	f, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = f.Close() })
	// A child that another test is starting may hold a copy of an older descriptor for a moment.
	rig.Until(t, "the lease", func() bool {
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return !errors.Is(err, unix.EAGAIN)
	})
	require.NoError(t, err)
	return stall{t, f}
}

func (s stall) awaitOpening() {
	s.t.Helper()
	rig.Until(s.t, "the collector to open the stalled file", func() bool {
		lease, err := unix.FcntlInt(s.file.Fd(), unix.F_GETLEASE, 0)
		require.NoError(s.t, err)
		return lease != unix.F_WRLCK
	})
}

// requireLasting shows that what came before did not wait for the stall to end.
func (s stall) requireLasting() {
	s.t.Helper()
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", s.file.Fd()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	require.ErrorIs(s.t, err, unix.EWOULDBLOCK, "the collector waited until the stall was over")
}

func (s stall) end() {
	_, err := unix.FcntlInt(s.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	require.NoError(s.t, errors.Join(err, s.file.Close()))
}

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
			stalled := stallFile(t, filepath.Join(killedRun(t, dir), name))
			extensions := profiler(dir, fmt.Sprintf("interval: 200ms, http: {endpoint: %q}", page)) + fmt.Sprintf(", pprof: {endpoint: %q}", stock)
			c := rig.Start(t, config(otlp, extensions, "selfprofiler, pprof"))
			stalled.awaitOpening()

			var first int
			for i := range 3 {
				askAndLeave(t, "http://"+page+"/")
				c.Reload()
				stalled.requireLasting()
				require.NoError(t, rig.SendTraces(otlp, spans(0, 1)))
				rig.Until(t, "a routine snapshot", func() bool { return counter(c, "snapshots", "trigger", "interval") > 0 })
				if i == 0 {
					first = ourGoroutines(t, stock)
				}
			}
			rig.Until(t, "no more goroutines than after one reload", func() bool { return ourGoroutines(t, stock) <= first })
			stalled.requireLasting()
			assert.Contains(t, c.Log(), notWaitingLine)

			stalled.end()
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
	stalled := stallFile(t, filepath.Join(killedRun(t, dir), "lock"))
	c := profiled(t, dir, "").Start(t)
	stalled.awaitOpening()
	c.Stop()
	stalled.requireLasting()
	assert.Contains(t, c.Log(), notWaitingLine)
	stalled.end()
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
	stalled := stallFile(t, swapped)
	require.NoError(t, os.Rename(swapped, filepath.Join(dir, id, "lock")))
	stalled.awaitOpening()

	c.Reload()
	stalled.requireLasting()
	require.NoError(t, rig.SendTraces(otlp, spans(0, 1)))
	assert.Regexp(t, notWaitingLine+`.*"during": "start", "unfinished": \["run directory"\]`, c.Log())

	stalled.end()
	rig.Until(t, "the reload to be recorded", func() bool { return onlyRun(t, dir).Reloads == 1 })
	c.Kill()
	assert.Equal(t, profilestore.Killed, onlyRun(t, dir).Outcome, "a reload is no clean end")
}

func TestAStalledCertificateHoldsUpNoStart(t *testing.T) {
	t.Parallel()
	certificate := rig.WriteFile(t, "tls.pem", "")
	stalled := stallFile(t, certificate)
	c := profiled(t, t.TempDir(), fmt.Sprintf("http: {endpoint: %q, tls: {cert_file: %q, key_file: %[2]q}}", rig.Endpoint(t), certificate)).Start(t)
	c.Stop()
	stalled.requireLasting()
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
		stalled := stallFile(t, heap)
		c := setup.Start(t)
		stalled.awaitOpening()
		c.Kill()
		stalled.end()
	}
	stalled := stallFile(t, heap)
	c := setup.Start(t)
	c.WaitLog(`"run": "` + dead)
	stalled.requireLasting()
	assert.Regexp(t, diedLine+`.*"outcome": "likely_oom".*2 runs died while they read them.*bulkhead profiles report`, c.Log())
}
