// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

func oftenProfiled(dir, otlp string) rig.Setup {
	return rig.Setup{Config: config(otlp, profiler(dir, "interval: 100ms"), "selfprofiler")}
}

// sufferAndRecover checks a collector that cannot write, calls repair, and checks it again.
func sufferAndRecover(t *testing.T, c *rig.Collector, dir, otlp string, repair func()) {
	t.Helper()
	rig.Until(t, "the trouble to show in telemetry", func() bool {
		return counter(c, "errors", "operation", "snapshot") >= 5 && counter(c, "last_snapshot_age") > 0.4
	})
	require.NoError(t, rig.SendTraces(otlp, spans(0, 1)))
	repair()
	c.WaitLog(recoveredLine)
	awaitSnapshot(t, dir, c, profilestore.TriggerInterval, profilestore.Heap)
	c.Stop()
	assert.Equal(t, 1, strings.Count(c.Log(), cannotWriteLine))
	run := onlyRun(t, dir)
	assert.Equal(t, profilestore.Clean, run.Outcome)
	requireWhole(t, openStore(t, dir), run)
	temps, err := filepath.Glob(filepath.Join(dir, "*", ".*"))
	require.NoError(t, err)
	assert.Empty(t, temps)
}

// A limit on file size fails writes halfway, as a full disk does, and needs no
// mount. TestKernelOOMKill fills a real file system.
func TestAFullDiskCostsOnlyTheSnapshotsOfThatTime(t *testing.T) {
	dir, otlp := t.TempDir(), rig.Endpoint(t)
	c := oftenProfiled(dir, otlp).Start(t)
	awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap)
	var before unix.Rlimit
	require.NoError(t, unix.Prlimit(c.PID(), unix.RLIMIT_FSIZE, nil, &before))
	require.NoError(t, unix.Prlimit(c.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100, Max: before.Max}, nil))
	sufferAndRecover(t, c, dir, otlp, func() { require.NoError(t, unix.Prlimit(c.PID(), unix.RLIMIT_FSIZE, &before, nil)) })
	assert.Equal(t, profilestore.TriggerStart, onlyRun(t, dir).Snapshots[0].Trigger)
}

func TestAReadOnlyDirectoryStopsNothing(t *testing.T) {
	dir, otlp := t.TempDir(), rig.Endpoint(t)
	setup := oftenProfiled(dir, otlp)
	if os.Getuid() == 0 {
		// Modes do not bind root.
		defer syscall.Umask(syscall.Umask(0o022))
		require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
		setup.Binary = rig.Renamed(t, rig.Binary(t, "otelcol-bulkhead"), "otelcol")
		setup.Adjust = func(cmd *exec.Cmd) {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
	}
	require.NoError(t, os.Chmod(dir, 0o555))
	c := setup.Start(t)
	sufferAndRecover(t, c, dir, otlp, func() { require.NoError(t, os.Chmod(dir, 0o777)) })
	assert.Contains(t, c.Log(), "permission denied")
}

func TestADeletedDirectoryComesBackWithABaselineAndCatchesACrash(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	c := oftenProfiled(dir, rig.Endpoint(t)).Start(t)
	id := awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap).ID
	// Unlike RemoveAll, this does not race the collector's writes.
	require.NoError(t, os.Rename(dir, dir+".deleted"))

	run := awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap)
	assert.Equal(t, id, run.ID)
	assert.Equal(t, profilestore.Running, run.Outcome)
	c.Signal(syscall.SIGQUIT)
	require.Error(t, c.Wait())
	assert.Equal(t, profilestore.Crashed, onlyRun(t, dir).Outcome)
}

func TestDamagedAndForeignFilesStopNothing(t *testing.T) {
	dir, outside := t.TempDir(), rig.WriteFile(t, "outside.txt", "not ours")
	first := oftenProfiled(dir, rig.Endpoint(t)).Start(t)
	dead := awaitSnapshot(t, dir, first, profilestore.TriggerInterval, profilestore.Heap)
	first.Kill()
	truncated := lastHeapFile(t, dir)
	require.NoError(t, os.Truncate(truncated, 200))
	foreign := []string{filepath.Join(dir, "notes.txt"), filepath.Join(dir, dead.ID, "notes.txt")}
	for _, path := range foreign {
		require.NoError(t, os.WriteFile(path, make([]byte, 2*mib), 0o644))
	}
	link := filepath.Join(dir, dead.ID, "20260101T000000.000Z-000099-memory.heap.pb.gz")
	require.NoError(t, os.Symlink(outside, link))

	second := profiled(t, dir, "").Start(t)
	second.WaitLog(diedLine)
	assert.Regexp(t, `"problems": "[^"]*`+filepath.Base(truncated), second.Log())
	second.Stop()

	third := profiled(t, dir, "interval: 100ms, retention: {max_age: 1ms, max_size_mib: 1}").Start(t)
	rig.Until(t, "the old runs to expire", func() bool { return len(runsIn(t, dir)) == 1 })
	third.Stop()
	assert.NoFileExists(t, truncated)
	for _, path := range append(foreign, link, outside) {
		assert.FileExists(t, path)
	}
	assert.NotContains(t, third.Log(), "Cannot")
}
