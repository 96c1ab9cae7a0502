// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package profilestore

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var nothing = Retention{MaxSize: 1, MaxAge: time.Hour}

func prune(t *testing.T, dir, ownID string, keep Retention, now time.Time) Pruned {
	t.Helper()
	pruned, err := openStore(t, dir).Prune(ownID, keep, now)
	require.NoError(t, err)
	return pruned
}

func sizeOnDisk(t *testing.T, dir string) (size int64) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += blocks(info.Size())
		}
		return err
	}))
	return size
}

func TestFortyFiveDaysOfRealFilesStayInBound(t *testing.T) {
	dir, keep := t.TempDir(), Retention{MaxSize: oneMiB / 2, MaxAge: 45 * day}
	w := begin(t, dir, epoch)
	take(t, w, epoch, TriggerStart, 10<<10)
	deleted, taken := 0, 1
	for now := epoch.Add(4 * time.Hour); now.Sub(epoch) <= 46*day; now = now.Add(4 * time.Hour) {
		take(t, w, now, TriggerInterval, 10<<10)
		taken++
		require.LessOrEqual(t, sizeOnDisk(t, dir), keep.MaxSize)
		for _, n := range prune(t, dir, w.ID(), keep, now).Deleted {
			deleted += n
		}
	}
	r := read(t, dir, w)
	assert.Equal(t, TriggerStart, r.Snapshots[0].Trigger)
	assert.Equal(t, taken, deleted+len(r.Snapshots), "every deletion is counted")
	assert.Greater(t, len(r.Snapshots), 15)
}

func TestTwoLiveRunsShareTheBound(t *testing.T) {
	dir, keep := t.TempDir(), Retention{MaxSize: oneMiB, MaxAge: day}
	early := begin(t, dir, epoch)
	writers := []*Writer{early}
	for i := range 200 {
		now := epoch.Add(time.Duration(i) * time.Second)
		if i == 100 {
			writers = append(writers, begin(t, dir, now))
		}
		for _, w := range writers {
			take(t, w, now, TriggerInterval, 20<<10)
			require.LessOrEqual(t, sizeOnDisk(t, dir), keep.MaxSize)
			prune(t, dir, w.ID(), keep, now)
		}
	}
	for _, w := range writers {
		assert.Greater(t, len(read(t, dir, w).Snapshots), 10)
	}
	before := read(t, dir, early)
	assert.Greater(t, prune(t, dir, writers[1].ID(), nothing, epoch.Add(99*day)).Size, nothing.MaxSize)
	assert.Equal(t, before, read(t, dir, early))
}

func TestForeignFilesAndLinksAreLeftAlone(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	elsewhere := begin(t, outside, epoch)
	take(t, elsewhere, epoch, TriggerStart, 10)
	require.NoError(t, elsewhere.Close())
	untouched := read(t, outside, elsewhere)

	w := begin(t, dir, epoch)
	take(t, w, epoch, TriggerStart, 10)
	require.NoError(t, w.Close())
	run := filepath.Join(dir, w.ID())
	foreign := []string{
		put(t, strings.Repeat("x", oneMiB), dir, "notes.heap.pb.gz"),
		put(t, "x", dir, "lost+found", "run.json"),
		put(t, "x", run, "mine.heap.pb.gz"),
		filepath.Join(dir, elsewhere.ID()),
		filepath.Join(run, snapshotName(epoch, 7, TriggerMemory)+".heap.pb.gz"),
		filepath.Join(run, crashFile),
		filepath.Join(run, observedFile),
	}
	require.NoError(t, os.Symlink(filepath.Join(outside, elsewhere.ID()), foreign[3]))
	require.NoError(t, os.Symlink(filepath.Join(outside, untouched.Snapshots[0].Profiles[0].Path), foreign[4]))
	require.NoError(t, os.Symlink(filepath.Join(outside, elsewhere.ID(), infoFile), foreign[5]))
	require.NoError(t, syscall.Mkfifo(foreign[6], 0o600))

	runs, _, err := openStore(t, dir).Runs()
	require.NoError(t, err)
	require.Len(t, runs, 1)
	assert.Len(t, runs[0].Snapshots, 1)
	assert.Equal(t, Killed, runs[0].Outcome, "a link is no traceback")
	_, err = openStore(t, dir).Open(w.ID() + "/" + filepath.Base(foreign[4]))
	require.ErrorIs(t, err, errNotRegular)

	assert.Empty(t, prune(t, dir, "", Retention{MaxSize: oneMiB / 2, MaxAge: day}, epoch).Deleted, "foreign files do not count")
	for range 2 {
		assert.Zero(t, prune(t, dir, "", nothing, time.Now().Add(day)).Size)
	}
	assert.NoFileExists(t, filepath.Join(run, infoFile))
	for _, path := range foreign {
		_, err := os.Lstat(path)
		require.NoError(t, err)
	}
	assert.Equal(t, untouched, read(t, outside, elsewhere))
}

func TestAWriterFollowsNoLinkOutOfTheStore(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	w := begin(t, dir, epoch)
	require.NoError(t, os.RemoveAll(filepath.Join(dir, w.ID())))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, w.ID())))
	_, err := w.Ensure()
	require.Error(t, err)
	_, err = w.Snapshot(epoch, TriggerStart, Details{}, filler(Heap, 1))
	require.Error(t, err)
	entries, err := os.ReadDir(outside)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestARunWhoseLockCannotBeProbedIsKept(t *testing.T) {
	dir := t.TempDir()
	w := begin(t, dir, epoch)
	take(t, w, epoch, TriggerStart, 10)
	require.NoError(t, w.Close())
	lock := filepath.Join(dir, w.ID(), lockFile)
	require.NoError(t, os.Remove(lock))
	assert.Empty(t, prune(t, dir, "", nothing, time.Now()).Deleted, "its owner may be about to replace the lock")
	require.NoError(t, os.Mkdir(lock, 0o750))
	assert.Empty(t, prune(t, dir, "", nothing, time.Now().Add(day)).Deleted)
	assert.Equal(t, Running, read(t, dir, w).Outcome)
}

func TestWhatADeadRunLeftHalfDoneIsClearedAway(t *testing.T) {
	dir := t.TempDir()
	live, gone := begin(t, dir, epoch), begin(t, dir, epoch)
	require.NoError(t, gone.Close())
	writing, stale := put(t, "x", dir, live.ID(), tempPrefix+"1"), put(t, "x", dir, gone.ID(), tempPrefix+"1")
	put(t, "fatal error: boom\n"+strings.Repeat("goroutine\n", oneMiB), dir, gone.ID(), crashFile)
	stillborn := put(t, "", dir, NewRunID(epoch), lockFile)

	pruned := prune(t, dir, "", Retention{MaxSize: oneMiB, MaxAge: 100 * 365 * day}, time.Now().Add(time.Hour))
	assert.Less(t, pruned.Size, int64(oneMiB/4))
	assert.FileExists(t, writing)
	assert.NoFileExists(t, stale)
	assert.NoDirExists(t, filepath.Dir(stillborn))
	assert.Equal(t, Crashed, read(t, dir, gone).Outcome)
}

func TestADeletedDirectoryComesBackWithItsRun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	w := begin(t, dir, epoch)
	require.NoError(t, w.Trace(Sample{Time: epoch, RSS: 7}))
	require.NoError(t, os.RemoveAll(dir))
	require.Error(t, w.Update(func(i *Info) { i.Reloads = 3 }))
	created, err := w.Ensure()
	require.NoError(t, err)
	assert.True(t, created)
	r := read(t, dir, w)
	assert.Equal(t, Running, r.Outcome)
	assert.Equal(t, 3, r.Reloads)
	assert.Equal(t, []Sample{{Time: epoch, RSS: 7}}, r.Trace)
}

func TestTheGroupCanReadWhateverTheUmask(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	defer syscall.Umask(syscall.Umask(0o077))
	take(t, begin(t, dir, epoch), epoch, TriggerStart, 1)
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		require.NoError(t, err)
		assert.Equal(t, map[bool]fs.FileMode{true: 0o750, false: 0o640}[info.IsDir()], info.Mode().Perm(), path)
		return nil
	}))
}

func TestAWriterNeverWaitsForItsOwnLock(t *testing.T) {
	dir := t.TempDir()
	w := begin(t, dir, epoch)
	// As on a file system whose inode numbers change, the handle no longer matches the name.
	held := w.lock
	defer held.Close()
	var err error
	w.lock, err = os.Open(put(t, "", t.TempDir(), "other"))
	require.NoError(t, err)
	created, err := w.Ensure()
	require.NoError(t, err)
	assert.False(t, created)
	assert.Equal(t, Running, read(t, dir, w).Outcome)
}

func TestWrittenIsWhatRetentionCounts(t *testing.T) {
	dir := t.TempDir()
	w := begin(t, dir, epoch)
	written, size := w.Written(), sizeOnDisk(t, dir)
	take(t, w, epoch, TriggerStart, 100<<10+1)
	assert.Equal(t, sizeOnDisk(t, dir)-size, w.Written()-written)
}

// BenchmarkPrune looks over 30 runs of 150 snapshots, about what fills the default bound.
func BenchmarkPrune(b *testing.B) {
	dir := b.TempDir()
	for range 30 {
		w := NewWriter(dir, Info{Started: epoch})
		_, err := w.Ensure()
		require.NoError(b, err)
		for i := range 150 {
			_, err = w.Snapshot(epoch.Add(time.Duration(i)*time.Second), TriggerInterval, Details{}, filler(Heap, 1), filler(Goroutine, 1))
			require.NoError(b, err)
		}
		require.NoError(b, w.Close())
	}
	store, err := Open(dir)
	require.NoError(b, err)
	defer store.Close()
	for b.Loop() {
		pruned, err := store.Prune("", Retention{MaxSize: 256 * oneMiB, MaxAge: day}, epoch.Add(time.Hour))
		require.NoError(b, err)
		require.Empty(b, pruned.Deleted)
	}
}

// A collector prunes and marks dead runs at the same time, as it starts.
func TestAFileIsAddedToADeadRunWhileItIsPruned(t *testing.T) {
	dir := t.TempDir()
	w := begin(t, dir, epoch)
	require.NoError(t, w.Close())
	pruneOnce := sync.OnceFunc(func() { prune(t, dir, "", Retention{MaxSize: oneMiB, MaxAge: day}, epoch) })
	require.NoError(t, openStore(t, dir).publishInDeadRun(w.ID(), reportedFile, func(*os.File) error {
		pruneOnce()
		return nil
	}))
	assert.True(t, read(t, dir, w).Reported)
}
