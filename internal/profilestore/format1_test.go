// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// format1 copies a directory that version 0.1.0 wrote: a kernel OOM kill, a panic
// and a clean run. Never change it or these tests. A new format gets a fixture of its own.
func format1(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	return dir
}

func TestFormat1OpensWhole(t *testing.T) {
	store := openStore(t, format1(t))
	runs, problems, err := store.Runs()
	require.NoError(t, err)
	require.Empty(t, problems)

	var got []string
	for _, r := range runs {
		assert.Empty(t, r.Problems)
		got = append(got, fmt.Sprintf("%s, reported %t, %d samples", r.Outcome, r.Reported, len(r.Trace)))
		for _, s := range r.Snapshots {
			var kinds []Kind
			for _, p := range s.Profiles {
				kinds = append(kinds, p.Kind)
				f, err := store.Open(p.Path)
				require.NoError(t, err)
				_, err = profile.Parse(f)
				require.NoError(t, err, p.Path)
				require.NoError(t, f.Close())
			}
			assert.True(t, s.Complete, s.Name)
			got = append(got, fmt.Sprintf("  %d %s %v", s.Seq, s.Trigger, kinds))
		}
	}
	require.Equal(t, []string{
		"clean, reported false, 4 samples",
		"  1 start [block goroutine heap mutex threadcreate]",
		"  2 interval [block goroutine heap mutex threadcreate]",
		"  3 interval [cpu]",
		"  4 shutdown [block goroutine heap mutex threadcreate]",
		"crashed, reported true, 2 samples",
		"  1 start [goroutine heap]",
		"oom_killed, reported true, 56 samples",
		"  1 start [goroutine heap]",
		"  2 memory [heap]",
		"  3 memory [goroutine heap]",
		"  10 memory [heap]",
		"  11 memory [goroutine heap]",
	}, got)
	assert.Contains(t, runs[1].Traceback, "panics on purpose")

	killed := runs[2]
	assert.Equal(t, Info{
		Format: 1, ID: "run-20261225T092835.918Z-29e05c60", Started: time.Date(2026, 12, 25, 9, 28, 35, 918043150, time.UTC),
		Service: Service{Name: "otelcol-leak", InstanceID: "f9652138-3ca2-473e-ab6e-73b08e6ed5b7"},
		Host:    "node-1", PID: 97, GoVersion: "go1.26.8", OS: "linux", Arch: "amd64",
		Cgroup: Cgroup{Version: 2, Dir: "/sys/fs/cgroup/collector", Inode: 23, BootID: "2cb58f63-7158-4ac2-b459-9cf74d845528"},
		Limit:  Limit{Bytes: 128 * oneMiB, Source: LimitCgroup, Path: "/sys/fs/cgroup/collector/memory.max"},
	}, killed.Info)
	assert.Equal(t, Sample{
		Time: time.UnixMilli(1798190925212).UTC(), RSS: 159969280, Usage: 134004736, Limit: 128 * oneMiB,
		HeapLive: 109902552, HeapObjects: 117759176, Stacks: 655360, Runtime: 132561192, Goroutines: 20,
	}, killed.Trace[55])
	last := killed.Snapshots[4]
	assert.Equal(t, Sample{
		Time: time.Date(2026, 12, 25, 9, 28, 44, 903858760, time.UTC), RSS: 155537408, Usage: 129810432, Limit: 128 * oneMiB,
		HeapLive: 109902552, HeapObjects: 110050904, Stacks: 655360, Runtime: 128543000, Goroutines: 20,
	}, last.Memory)
	assert.True(t, last.ForcedGC)
	assert.Equal(t, LimitCgroup, last.LimitSource)
	assert.Equal(t, int64(4243456), last.Classes["heap/free"])
}

func TestFormat1IsKeptUntilItExpires(t *testing.T) {
	dir, written := format1(t), time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	keep := Retention{MaxSize: 256 * oneMiB, MaxAge: 45 * day}
	pruned, err := openStore(t, dir).Prune("", keep, written.Add(44*day))
	require.NoError(t, err)
	assert.Empty(t, pruned.Deleted)

	_, err = openStore(t, dir).Prune("", keep, written.Add(46*day))
	require.NoError(t, err)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left, "every file must be known as ours")
}
