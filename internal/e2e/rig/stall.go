// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"errors"
	"fmt"
	"os"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Stall makes each opening of a file wait, as on a disk that does not answer.
// It is a write lease, which the kernel ends 45 seconds after the first opening.
type Stall struct {
	tb   TB
	file *os.File
}

// StallFile stalls a file that nobody has open.
func StallFile(tb TB, path string) Stall {
	tb.Helper()
	file, err := os.Open(path)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = file.Close() })
	// A child that another test is starting may hold a copy of an older descriptor for a moment.
	Until(tb, "the lease", func() bool {
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return !errors.Is(err, unix.EAGAIN)
	})
	require.NoError(tb, err)
	return Stall{tb: tb, file: file}
}

// AwaitOpening returns once some process waits to open the file.
func (s Stall) AwaitOpening() {
	s.tb.Helper()
	Until(s.tb, "an opening of the stalled file", func() bool {
		lease, err := unix.FcntlInt(s.file.Fd(), unix.F_GETLEASE, 0)
		require.NoError(s.tb, err)
		return lease != unix.F_WRLCK
	})
}

// RequireLasting shows that what came before did not wait for the kernel to end the stall.
func (s Stall) RequireLasting() {
	s.tb.Helper()
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", s.file.Fd()), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	require.ErrorIs(s.tb, err, unix.EWOULDBLOCK, "the collector waited until the stall was over")
}

// End lets the openings go on. It fails the test if the kernel has ended the stall already.
func (s Stall) End() {
	s.tb.Helper()
	s.RequireLasting()
	_, err := unix.FcntlInt(s.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	require.NoError(s.tb, errors.Join(err, s.file.Close()))
}
