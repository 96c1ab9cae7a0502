// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// SleepCPU waits until the process has used d more CPU time, or ctx ends. It
// parks one thread in the kernel, and costs nothing while the process is idle.
// Where the kernel does not offer that, it is Sleep.
func SleepCPU(ctx context.Context, d time.Duration) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := unix.Gettid()
	awake := make(chan struct{})
	interruptDone := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interruptDone)
		interrupt(thread, awake)
	})

	deadline := unix.NsecToTimespec(int64(process{}.cpuTime() + d))
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) && ctx.Err() == nil {
		err = unix.ClockNanosleep(unix.CLOCK_PROCESS_CPUTIME_ID, unix.TIMER_ABSTIME, &deadline, nil)
	}
	close(awake)
	if !stop() {
		<-interruptDone
	}
	if err != nil {
		Sleep(ctx, d)
	}
}

// interrupt uses SIGURG, which the Go runtime sends to its own threads all the
// time. It repeats, as a signal may arrive just before the system call begins.
func interrupt(thread int, awake <-chan struct{}) {
	for {
		_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
		select {
		case <-awake:
			return
		case <-time.After(time.Millisecond):
		}
	}
}
