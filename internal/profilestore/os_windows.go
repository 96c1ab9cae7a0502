// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// lockExclusive waits only for probes, which hold their lock for an instant.
func lockExclusive(f *os.File) error {
	return lockFirstByte(f, windows.LOCKFILE_EXCLUSIVE_LOCK)
}

// lockedByOther takes a shared lock, which closing f releases.
func lockedByOther(f *os.File) (bool, error) {
	err := lockFirstByte(f, windows.LOCKFILE_FAIL_IMMEDIATELY)
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return true, nil
	}
	return false, err
}

func lockFirstByte(f *os.File, flags uint32) error {
	return os.NewSyscallError("LockFileEx", windows.LockFileEx(windows.Handle(f.Fd()), flags, 0, 1, 0, &windows.Overlapped{}))
}

func inode(fs.FileInfo) uint64 { return 0 }
