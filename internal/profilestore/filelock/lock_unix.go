// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package filelock

import (
	"errors"
	"os"
	"syscall"
)

var operations = [...]int{
	exclusiveWait: syscall.LOCK_EX,
	exclusiveTry:  syscall.LOCK_EX | syscall.LOCK_NB,
	sharedTry:     syscall.LOCK_SH | syscall.LOCK_NB,
}

func lock(f *os.File, m mode) (taken bool, err error) {
	for {
		err = syscall.Flock(int(f.Fd()), operations[m])
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		if !errors.Is(err, syscall.EINTR) {
			return err == nil, os.NewSyscallError("flock", err)
		}
	}
}
