// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"
)

const (
	// maxFileSize is several times what the largest max_entries needs.
	maxFileSize = 1<<31 - 1
	// maxCopySize is the largest file that is read into memory when a busy writer keeps disturbing the reading.
	maxCopySize = 32 << 20
	readTimeout = 30 * time.Second
)

var (
	// ErrNewer means that a later version of Bulkhead wrote the file.
	ErrNewer = errors.New("it was written by a newer version of Bulkhead")
	// ErrForeign means that the file is something other than ring state.
	ErrForeign = errors.New("it is not a ring state file")
	// ErrLocked means that another writer has the file open.
	ErrLocked = errors.New("it is locked, perhaps by another collector or by another ringclassifier with the same 'state::path'")
)

// Visitor receives the records of a file: the processes, then the workloads, unless
// the file is damaged. A record is valid only during the call.
type Visitor interface {
	// Begin discards all records so far. It comes first, and again if a writer has disturbed the reading.
	Begin()
	Process(*Process)
	Workload(*Workload)
}

// Summary is what a file holds besides the records that a Visitor receives.
type Summary struct {
	// Processes and Workloads count the records that could be read.
	Processes, Workloads int
	// Experiments and Damage are as in Contents.
	Experiments []Experiment
	Damage      error

	txid                   uint64
	fileBytes, recordBytes uint64
}

// Scan shows the visitor one transaction's records, in memory that does not grow
// with their number. It takes no lock, so it works beside a writer.
func Scan(path string, visitor Visitor) (*Summary, error) {
	info, err := statRegular(path)
	if err != nil {
		return nil, err
	}
	if info.Size() == 0 {
		return nil, fmt.Errorf("%q is empty", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	summary, err := scanFile(f, visitor)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", path, err)
	}
	return summary, nil
}

// Read returns all that the file holds.
func Read(path string) (*Contents, error) {
	all := &collector{limit: math.MaxInt}
	summary, err := Scan(path, all)
	if err != nil {
		return nil, err
	}
	return all.contents(summary), nil
}

// statRegular keeps us from opening a FIFO or a device, which could block for ever.
func statRegular(path string) (os.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%q is a directory, so %w", path, ErrForeign)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a regular file, so %w", path, ErrForeign)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%q is over 2 GiB, so %w", path, ErrForeign)
	}
	return info, nil
}

// scanFile relies on copy-on-write: bbolt reuses no page of a transaction before it
// has committed the next, which changes a meta page. If one has changed, it starts again.
func scanFile(f *os.File, visitor Visitor) (*Summary, error) {
	var copied []byte
	deadline := time.Now().Add(readTimeout)
	for try := 0; time.Now().Before(deadline); try++ {
		file := &source{ReaderAt: f}
		before := readMetas(file)
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		file.size = min(uint64(info.Size()), maxFileSize)

		if try > 0 && file.size <= maxCopySize {
			// Copying is faster than decoding, so it is more likely to finish before the next commit.
			copied = file.read(slices.Grow(copied[:0], int(file.size))[:file.size], 0)
			if bytes.Equal(before, readMetas(file)) {
				file.ReaderAt = bytes.NewReader(copied)
				return parse(file, visitor)
			}
		} else {
			summary, err := parse(file, visitor)
			if bytes.Equal(before, readMetas(file)) {
				return summary, err
			}
		}
		time.Sleep(time.Millisecond)
	}
	return nil, fmt.Errorf("it changed during every read for %s: try again, or raise 'state::flush_interval'", readTimeout)
}

// readMetas returns the bytes at each place where a meta page can be.
func readMetas(file *source) (metas []byte) {
	for offset := uint64(0); offset <= maxPageSize; offset = max(offset*2, minPageSize) {
		b := file.read(make([]byte, pageHeaderSize+metaSize), offset)
		if native.Uint32(b[pageHeaderSize:]) == boltMagic {
			metas = append(metas, b...)
		}
	}
	return metas
}
