// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package filelock

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"
)

var flags = [...]uint32{
	exclusiveWait: windows.LOCKFILE_EXCLUSIVE_LOCK,
	exclusiveTry:  windows.LOCKFILE_EXCLUSIVE_LOCK | windows.LOCKFILE_FAIL_IMMEDIATELY,
	sharedTry:     windows.LOCKFILE_FAIL_IMMEDIATELY,
}

func lock(f *os.File, m mode) (taken bool, err error) {
	err = windows.LockFileEx(windows.Handle(f.Fd()), flags[m], 0, 1, 0, &windows.Overlapped{})
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("LockFileEx", err)
}
