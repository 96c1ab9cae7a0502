// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cappedprocess

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// TestMain lets the test binary play a role, named by the link it is started through.
func TestMain(m *testing.M) {
	var err error
	switch filepath.Base(os.Args[0]) {
	case "cp-burn":
		err = burn(os.Args[1])
	case "cp-reaper":
		err = reap(os.Args[1])
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// burn spins until the process has used some milliseconds of CPU.
func burn(millis string) error {
	n, err := strconv.Atoi(millis)
	for used := (unix.Timespec{}); err == nil && time.Duration(used.Nano()) < time.Duration(n)*time.Millisecond; {
		err = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
	}
	return err
}

// reap runs a script when it gets a line, adopts its orphans, and prints the CPU that wait4 reports for them all.
func reap(script string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := fmt.Scanln(); err != nil {
		return err
	}
	if err := exec.Command("cp-sh", "-c", script).Start(); err != nil {
		return err
	}
	var total time.Duration
	for {
		var usage syscall.Rusage
		if _, err := syscall.Wait4(-1, nil, 0, &usage); err == syscall.ECHILD {
			break
		}
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	fmt.Println(total.Seconds(), "done")
	_, err := fmt.Scanln() // Its count of children must stay readable.
	return err
}

// roles returns a folder with cp-burn, cp-reaper and cp-sh.
func roles(tb testing.TB) string {
	self, err := os.Executable()
	require.NoError(tb, err)
	dir := tb.TempDir()
	for name, target := range map[string]string{"cp-burn": self, "cp-reaper": self, "cp-sh": "/bin/sh"} {
		require.NoError(tb, os.Symlink(target, filepath.Join(dir, name)))
	}
	return dir
}
