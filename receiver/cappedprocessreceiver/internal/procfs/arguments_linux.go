// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// Arguments implements [source.Source]. The read needs the memory lock of the process, and a process in state D may never release it.
func (fs *FS) Arguments(pid int32) (args []string, cut bool, err error) {
	// A read that blocks may go on after fs is closed, so it must not use fs.dir or fs.buffer.
	path := fs.name + "/" + strconv.Itoa(int(pid)) + "/cmdline"
	text, err := readOrAbandon(&stuckArguments, path, func() ([]byte, error) {
		return readHead(path, source.MaxArguments)
	})
	return parseArguments(text), len(text) == source.MaxArguments, err
}

// readHead returns at most limit bytes of a file.
func readHead(path string, limit int) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, orGone(err)
	}
	defer unix.Close(fd)
	text := make([]byte, 0, 512)
	for len(text) < limit {
		text = slices.Grow(text, len(text))
		n, err := unix.Read(fd, text[len(text):min(cap(text), limit)])
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return nil, orGone(err)
		}
		if n == 0 {
			break
		}
		text = text[:len(text)+n]
	}
	return text, nil
}
