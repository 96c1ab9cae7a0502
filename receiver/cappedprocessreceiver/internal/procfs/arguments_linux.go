// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// Reading cmdline takes the memory lock of the target, which a process in
// state D may hold for ever. Such a read cannot be cancelled: it is left
// behind, with its thread and its descriptor.
const (
	patience = 500 * time.Millisecond
	maxStuck = 8
)

// stuck has the paths of the reads that were left behind. It is global because they outlive a reload.
var stuck struct {
	sync.Mutex
	paths []string
}

// Arguments implements [source.Source].
func (fs *FS) Arguments(pid int32) (args []string, cut bool, err error) {
	// Not fs.dir or fs.buffer: the read may outlive both.
	path := fs.name + "/" + strconv.Itoa(int(pid)) + "/cmdline"
	stuck.Lock()
	hopeless := len(stuck.paths) >= maxStuck || slices.Contains(stuck.paths, path)
	stuck.Unlock()
	if hopeless {
		return nil, false, source.ErrBlocked
	}

	var (
		text      []byte
		readErr   error
		abandoned bool // guarded by stuck
		done      = make(chan struct{})
	)
	go func() {
		text, readErr = readHead(path, source.MaxArguments)
		stuck.Lock()
		defer stuck.Unlock()
		if abandoned {
			i := slices.Index(stuck.paths, path)
			stuck.paths = slices.Delete(stuck.paths, i, i+1)
		}
		close(done)
	}()
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}

	stuck.Lock()
	defer stuck.Unlock()
	select {
	case <-done:
		return parseArguments(text), len(text) == source.MaxArguments, readErr
	default:
		abandoned = true
		stuck.paths = append(stuck.paths, path)
		return nil, false, source.ErrBlocked
	}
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
