// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package profilestore

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// lockExclusive waits only for probes, which hold their lock for an instant.
func lockExclusive(f *os.File) error {
	return flock(f, syscall.LOCK_EX)
}

// lockedByOther takes a shared lock, which closing f releases.
func lockedByOther(f *os.File) (bool, error) {
	err := flock(f, syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

func flock(f *os.File, how int) error {
	for {
		if err := syscall.Flock(int(f.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("flock", err)
		}
	}
}

func inode(info fs.FileInfo) uint64 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino
	}
	return 0
}
