// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package decode parses a stored profile within a bound on memory, as it does
// so inside a collector that may be short of it.
package decode

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/google/pprof/profile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// maxHeld bounds the decompressed bytes that are parsed at once.
const maxHeld = 16 << 20

// ErrDamaged marks a file whose content is at fault, so that reading it again will not help.
var ErrDamaged = errors.New("not a usable profile")

// Profile reads and checks the whole profile at a path in the store.
func Profile(store *profilestore.Store, path string) (p *profile.Profile, err error) {
	err = unzip(store, path, maxHeld, func(r io.Reader) error {
		data, err := io.ReadAll(r)
		if err == nil {
			p, err = parse(data)
		}
		return err
	})
	return p, err
}

func parse(data []byte) (*profile.Profile, error) {
	p, err := profile.ParseUncompressed(data)
	if err != nil {
		return nil, err
	}
	return p, p.CheckValid()
}

// unzip gives read up to limit bytes of a file's content, and words its failure.
func unzip(store *profilestore.Store, path string, limit int64, read func(io.Reader) error) error {
	f, err := store.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if errors.Is(err, io.EOF) {
		err = errors.New("the file is empty")
	} else if err == nil {
		limited := &io.LimitedReader{R: unzipped, N: limit + 1}
		if err = read(limited); limited.N == 0 {
			err = tooLarge(limit)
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

func tooLarge(limit int64) error {
	return fmt.Errorf("it unpacks to over %d MiB; open it with go tool pprof", limit>>20)
}
