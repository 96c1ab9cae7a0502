// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Process is a child whose output is kept. It is killed when the test ends.
type Process struct {
	tb   TB
	cmd  *exec.Cmd
	log  syncBuffer
	done chan struct{}
	err  error // set before done closes
}

// Launch starts cmd, and does not wait for anything.
func Launch(tb TB, cmd *exec.Cmd) *Process {
	tb.Helper()
	p := &Process{tb: tb, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	cmd.WaitDelay = time.Second // a grandchild may hold the pipe
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	require.NoError(tb, cmd.Start())
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	tb.Cleanup(func() {
		p.Kill()
		if log := p.Log(); tb.Failed() && log != "" {
			tb.Logf("end of the output of %s:\n%s", cmd, log[max(0, len(log)-6000):])
		}
	})
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns both output streams so far.
func (p *Process) Log() string { return p.log.String() }

// Done is closed once the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Running reports whether the process has not yet exited.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal sends sig to the process, which must be running.
func (p *Process) Signal(sig os.Signal) {
	p.tb.Helper()
	require.NoError(p.tb, p.cmd.Process.Signal(sig))
}

// Kill sends SIGKILL, and waits for the exit.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.done
}

// Wait waits for the exit, and returns its error.
func (p *Process) Wait() error {
	p.tb.Helper()
	Until(p.tb, "the process to exit", func() bool { return !p.Running() })
	return p.err
}

// Stop sends SIGTERM, and requires a clean exit.
func (p *Process) Stop() {
	p.tb.Helper()
	p.Signal(syscall.SIGTERM)
	require.NoError(p.tb, p.Wait())
}

// WaitLog waits until the output holds text.
func (p *Process) WaitLog(text string) {
	p.tb.Helper()
	p.waitLogCount(text, 1)
}

func (p *Process) waitLogCount(text string, n int) {
	p.tb.Helper()
	Until(p.tb, fmt.Sprintf("%q in the log", text), func() bool {
		running := p.Running()
		found := strings.Count(p.Log(), text) >= n
		require.True(p.tb, found || running, "the process exited before it logged %q", text)
		return found
	})
}

// CPU returns the user and system time of all threads so far, to the nanosecond.
func (p *Process) CPU() time.Duration {
	p.tb.Helper()
	const cpuClockSched = 2 // see clock_getcpuclockid(3)
	var ts unix.Timespec
	require.NoError(p.tb, unix.ClockGettime(int32(^p.PID()<<3|cpuClockSched), &ts))
	return time.Duration(ts.Nano())
}

// RSS returns the resident bytes, or 0 once the process has exited.
func (p *Process) RSS() int64 {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID()))
	if err != nil {
		return 0
	}
	var size, resident int64
	_, err = fmt.Sscan(string(statm), &size, &resident)
	require.NoError(p.tb, err)
	return resident * int64(os.Getpagesize())
}

// PeakMiB returns the highest RSS so far. The process must be running.
func (p *Process) PeakMiB() int {
	p.tb.Helper()
	peak, err := p.readPeakMiB()
	require.NoError(p.tb, err, "the process has exited")
	return peak
}

// WaitPeakMiB waits for the exit, and returns the highest RSS that it saw until then.
// The peak that wait4 reports would include our own RSS at the fork.
func (p *Process) WaitPeakMiB() int {
	var highest int
	for p.Running() {
		if peak, err := p.readPeakMiB(); err == nil {
			highest = peak
		}
		time.Sleep(2 * time.Millisecond)
	}
	return highest
}

func (p *Process) readPeakMiB() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(peak, &kib)
	return kib >> 10, err
}

// KillAtRSS stands in for the kernel's OOM killer: it sends SIGKILL as soon as
// RSS reaches limit bytes. It returns at once; Done tells when it has struck.
func (p *Process) KillAtRSS(limit int64) {
	go func() {
		for p.Running() && p.RSS() < limit {
			time.Sleep(2 * time.Millisecond)
		}
		p.Kill()
	}()
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
