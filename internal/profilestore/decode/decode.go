// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package decode reads a stored profile within a bound on memory and time, as
// it does so inside a collector that may be short of both.
//
// A file's size says little about that cost: 15 KiB can unpack to 8 million
// locations. So the entries are counted before pprof's parser sees them, and
// the samples are never in memory together. Whatever a file holds, a Stream
// keeps at most 32 MiB, and Open allocates at most 80 MiB with its garbage.
package decode

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// These limits bound the memory of a Stream.
const (
	// maxEntries counts mappings, locations, lines, functions, strings and comments together.
	maxEntries     = 150_000
	maxTableBytes  = 6 << 20
	maxFieldBytes  = 64 << 10
	maxSampleTypes = 16
	// maxLabelBytes is for one sample, whose labels can name a long string many times in a few bytes.
	maxLabelBytes = 16 << 10
)

// These limits bound the time that a pass over the samples takes.
const (
	maxFileBytes = 256 << 20
	maxSamples   = 1_000_000
	maxCalls     = 100_000_000
)

// maxHeldBytes bounds the samples that Profile holds.
const maxHeldBytes = 16 << 20

// ErrDamaged marks a file whose content is at fault, so that reading it again will not help.
var ErrDamaged = errors.New("not a usable profile")

// Profile reads a whole profile, without its numeric labels. It refuses one
// whose samples would take over 16 MiB, which Open still reads.
func Profile(store *profilestore.Store, path string) (*profile.Profile, error) {
	stream, err := Open(store, path)
	if err != nil {
		return nil, err
	}
	const sampleBytes, mapEntryBytes, wordBytes = 128, 512, 8
	whole := stream.Tables
	held := 0
	for sample, err := range stream.Samples() {
		if err != nil {
			return nil, err
		}
		held += sampleBytes + wordBytes*(len(sample.Location)+len(sample.Value))
		kept := &profile.Sample{Location: slices.Clone(sample.Location), Value: slices.Clone(sample.Value)}
		if len(sample.Label) > 0 {
			kept.Label = maps.Collect(maps.All(sample.Label))
		}
		for _, values := range sample.Label {
			held += mapEntryBytes * len(values)
		}
		if held > maxHeldBytes {
			return nil, fmt.Errorf("%w: %w", ErrDamaged, overLimit(maxHeldBytes>>20, "MiB of samples"))
		}
		whole.Sample = append(whole.Sample, kept)
	}
	return whole, nil
}

// unzip gives a file's content to read. Any failure but the disk's is ErrDamaged.
func unzip(store *profilestore.Store, path string, read func(io.Reader) error) error {
	f, err := store.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if errors.Is(err, io.EOF) {
		err = errors.New("the file is empty")
	} else if err == nil {
		limited := &io.LimitedReader{R: unzipped, N: maxFileBytes + 1}
		err = read(limited)
		if limited.N == 0 {
			err = overLimit(maxFileBytes>>20, "MiB when unpacked")
		}
	}
	if _, disk := errors.AsType[*fs.PathError](err); err == nil || disk {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut short")
	}
	return fmt.Errorf("%w: %w", ErrDamaged, err)
}

func overLimit(limit int, unit string) error {
	return fmt.Errorf("it has over %d %s; open it with go tool pprof", limit, unit)
}
