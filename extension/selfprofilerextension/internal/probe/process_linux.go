// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"bytes"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

type process struct {
	root  string
	statm openFile
}

func openProcess(root string) process {
	return process{root, open(filepath.Join(root, "proc/self/statm"), 128)}
}

func (p process) rss() int64 {
	_, resident, _ := bytes.Cut(p.statm.read(), []byte(" "))
	return leadingNumber(resident) * int64(os.Getpagesize())
}

func (process) cpuTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used) // It cannot fail for this clock.
	return time.Duration(used.Nano())
}

func (p process) hostMemory() int64 {
	return numberAfter([]byte(readText(p.root, "proc/meminfo")), "MemTotal:") << 10
}

func (p process) close() { p.statm.close() }

// readFromStart makes one system call, where ReadAt would make a second to find the end.
func readFromStart(f *os.File, buffer []byte) int {
	n, _ := unix.Pread(int(f.Fd()), buffer, 0)
	return max(n, 0)
}

// VolumeOf describes the file system that holds dir.
func VolumeOf(dir string) Volume {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return Volume{}
	}
	return Volume{
		Size:     int64(fs.Blocks) * int64(fs.Frsize), //nolint:unconvert // Frsize has 32 bits on some platforms.
		InMemory: uint32(fs.Type) == unix.TMPFS_MAGIC || uint32(fs.Type) == unix.RAMFS_MAGIC,
	}
}
