// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

// requireUntouched checks that Open refuses a file, and changes nothing in its directory.
func requireUntouched(t *testing.T, file []byte) {
	t.Helper()
	path := tempPath(t)
	require.NoError(t, os.WriteFile(path, file, 0o600))
	_, contents, err := Open(path, noLimit)
	require.ErrorIs(t, err, ErrForeign)
	require.Nil(t, contents)
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(file, after), "the file has changed")
	names, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, names, 1)
}

// withBucket adds a bucket to a bbolt file, which is created if it is missing, and returns the file.
func withBucket(t *testing.T, path string, options *bbolt.Options, value []byte) []byte {
	db, err := bbolt.Open(path, 0o600, options)
	require.NoError(t, err)
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte("default"))
		require.NoError(t, err)
		return bucket.Put([]byte("checkpoint"), value)
	}))
	require.NoError(t, db.Close())
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	return file
}

func TestAFileThatIsNotProvablyOursIsNeverTouched(t *testing.T) {
	oursPath, ours := writeFile(t, sample(60))
	fileStorage := &bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
	large := withBucket(t, tempPath(t), nil, make([]byte, 2*maxNodeSize))
	for name, file := range map[string][]byte{
		"file_storage":                withBucket(t, tempPath(t), fileStorage, []byte("42")),
		"bbolt that names our bucket": withBucket(t, tempPath(t), nil, []byte(bucketName)),
		"bbolt that holds our file":   withBucket(t, tempPath(t), fileStorage, ours),
		"bbolt with a large value":    large,
		"bbolt that is cut short":     large[:3*pageSize],
		"ours with another's bucket":  withBucket(t, oursPath, nil, []byte("42")),
		"YAML":                        []byte("processors:\n  ringclassifier: {}\n# bulkhead.rings\n"),
		"an archive of our file":      slices.Concat(make([]byte, 512), ours),
		"zeros":                       make([]byte, 1<<16),
	} {
		t.Run(name, func(t *testing.T) { requireUntouched(t, file) })
	}
}

func TestABoltFileWithoutAnyWriteIsTaken(t *testing.T) {
	path := tempPath(t)
	db, err := bbolt.Open(path, 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, contents := mustOpen(t, path)
	assert.Equal(t, &Contents{}, contents)
}

// damagedFile has lost one of its 60 processes.
func damagedFile(t *testing.T) (path string, file []byte) {
	path, file = writeFile(t, sample(60))
	file = bytes.ReplaceAll(file, []byte("worker-17"), []byte("worker-16"))
	require.NoError(t, os.WriteFile(path, file, 0o600))
	return path, file
}

// blockReplacement keeps a new file from being written beside path.
func blockReplacement(t *testing.T, path string) {
	require.NoError(t, os.MkdirAll(filepath.Join(path+replacementSuffix, "in the way"), 0o700))
}

func TestADamagedFileStaysUntilItsReplacementIsWritten(t *testing.T) {
	path, file := damagedFile(t)
	blockReplacement(t, path)
	_, contents, err := Open(path, noLimit)
	require.ErrorContains(t, err, "cannot be replaced")
	assert.Len(t, contents.Processes, 59)
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, file, after)
	assert.NoFileExists(t, path+DamagedSuffix)
}

func TestAKillAtAnyStepOfARepairLosesNothing(t *testing.T) {
	for name, interrupt := range map[string]func(path string) error{
		"while writing":       func(path string) error { return os.Truncate(path+replacementSuffix, 3*int64(pageSize)) },
		"before the renames":  func(string) error { return nil },
		"between the renames": func(path string) error { return os.Rename(path, path+DamagedSuffix) },
	} {
		t.Run(name, func(t *testing.T) {
			path, _ := damagedFile(t)
			_, err := writeReplacement(path, mustRead(t, path))
			require.NoError(t, err)
			require.NoError(t, interrupt(path))

			_, contents := mustOpen(t, path)
			assert.Len(t, contents.Processes, 59)
			assert.Equal(t, contents.Processes, mustRead(t, path).Processes)
			assert.FileExists(t, path+DamagedSuffix)
			assert.NoFileExists(t, path+replacementSuffix)
		})
	}
}

func TestALowerLimitKeepsTheMostRecentAndShrinksTheFile(t *testing.T) {
	all := sample(2000)
	for i, tick := range seeded().Perm(len(all.Processes)) {
		all.Processes[i].Tick = int64(tick)
	}
	want := &Contents{
		Processes: slices.DeleteFunc(slices.Clone(all.Processes), func(p Process) bool { return p.Tick < 1900 }),
		Workloads: all.Workloads[400:], Experiments: all.Experiments,
	}
	for _, replaceable := range []bool{true, false} {
		path, file := writeFile(t, all)
		if !replaceable {
			blockReplacement(t, path)
		}
		store, contents, err := Open(path, 100)
		require.NoError(t, err)
		assert.Equal(t, want, mustRead(t, path))
		assert.Equal(t, want.Processes, contents.Processes)
		assert.Equal(t, []int{1900, 400}, []int{contents.DroppedProcesses, contents.DroppedWorkloads})
		size, err := store.Size()
		require.NoError(t, err)
		assert.Equal(t, replaceable, size < int64(len(file)/8), "%d bytes of %d", size, len(file))
		assert.NoFileExists(t, path+DamagedSuffix)
		require.NoError(t, store.Close())
	}
}

func TestAKillWhileShrinkingLosesNothingAndLeavesNothing(t *testing.T) {
	interrupted := func() string {
		path, _ := writeFile(t, sample(60))
		_, err := writeReplacement(path, sample(10))
		require.NoError(t, err)
		require.NoError(t, os.Truncate(path+replacementSuffix, 2*int64(pageSize)))
		return path
	}

	path := interrupted()
	_, contents := mustOpen(t, path)
	assert.Equal(t, sample(60), contents)
	assert.NoFileExists(t, path+replacementSuffix)

	// An operator who removes the file gets a new one, and not the unfinished replacement.
	path = interrupted()
	require.NoError(t, os.Remove(path))
	_, contents = mustOpen(t, path)
	assert.Equal(t, &Contents{}, contents)
	assert.NoFileExists(t, path+replacementSuffix)
}

func TestALowerLimitLeavesALockedFileAlone(t *testing.T) {
	path, _ := writeFile(t, sample(20))
	mustOpen(t, path)
	_, contents, err := Open(path, 10)
	require.ErrorIs(t, err, ErrLocked)
	assert.Len(t, contents.Processes, 10)
	assert.Equal(t, sample(20), mustRead(t, path))
}

func TestAMostlyEmptyFileShrinks(t *testing.T) {
	path, file := writeFile(t, sample(10000))
	store, _ := mustOpen(t, path)
	var changes Changes
	for id := uint64(21); id <= 10000; id++ {
		changes.DeletedProcesses = append(changes.DeletedProcesses, id)
	}
	changes.DeletedWorkloads = changes.DeletedProcesses
	require.NoError(t, store.Write(&changes))
	require.NoError(t, store.Close())

	store, contents := mustOpen(t, path)
	assert.Equal(t, sample(20), contents)
	assert.Equal(t, sample(20), mustRead(t, path))
	size, err := store.Size()
	require.NoError(t, err)
	assert.Less(t, size, int64(len(file)/20))
}

// failingDisk fails to read anything past the meta pages.
type failingDisk struct{ *bytes.Reader }

func (d failingDisk) ReadAt(b []byte, offset int64) (int, error) {
	if offset >= 2*int64(pageSize) {
		return 0, os.ErrDeadlineExceeded
	}
	return d.Reader.ReadAt(b, offset)
}

func TestAFailedReadIsNotDamage(t *testing.T) {
	_, file := writeFile(t, sample(20))
	_, err := parse(&source{ReaderAt: failingDisk{bytes.NewReader(file)}, size: uint64(len(file))}, &collector{limit: noLimit})
	assert.ErrorIs(t, err, os.ErrDeadlineExceeded)
}
