// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// Arguments implements [source.Source]. The read takes the memory lock of the process, which one in state D may hold for ever.
func (fs *FS) Arguments(pid int32) (args []string, cut bool, err error) {
	// Not fs.dir or fs.buffer: the read may outlive both.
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
