// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package filelock

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// twoHandles opens one file twice. A flock belongs to the open file, so the two exclude each other as processes do.
func twoHandles(t *testing.T) (ours, theirs *os.File) {
	path := filepath.Join(t.TempDir(), "lock")
	open := func() *os.File {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		require.NoError(t, err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	return open(), open()
}

// lockAsReleased makes the system call of the first release, without this package.
func lockAsReleased(f *os.File, how int) error {
	return syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB)
}

func TestAReleasedCollectorsLockExcludesUs(t *testing.T) {
	ours, theirs := twoHandles(t)
	require.NoError(t, lockAsReleased(theirs, syscall.LOCK_EX))
	taken, err := TryLock(ours)
	require.NoError(t, err)
	assert.False(t, taken)
	held, err := HeldByOther(ours)
	require.NoError(t, err)
	assert.True(t, held)

	require.NoError(t, theirs.Close())
	taken, err = TryLock(ours)
	require.NoError(t, err)
	assert.True(t, taken)
}

func TestOurLockExcludesAReleasedCollector(t *testing.T) {
	tryLock := func(f *os.File) error {
		_, err := TryLock(f)
		return err
	}
	for _, take := range []func(*os.File) error{Lock, tryLock} {
		ours, theirs := twoHandles(t)
		require.NoError(t, take(ours))
		require.ErrorIs(t, lockAsReleased(theirs, syscall.LOCK_SH), syscall.EWOULDBLOCK)
		require.NoError(t, ours.Close())
		require.NoError(t, lockAsReleased(theirs, syscall.LOCK_EX))
	}
}

func TestAReaderDoesNotTakeAnotherForTheHolder(t *testing.T) {
	ours, theirs := twoHandles(t)
	require.NoError(t, lockAsReleased(theirs, syscall.LOCK_SH))
	held, err := HeldByOther(ours)
	require.NoError(t, err)
	assert.False(t, held)
}
