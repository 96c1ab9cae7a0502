// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package decode parses a stored profile within a bound on memory.
package decode

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/google/pprof/profile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// maxBytes bounds a profile once it is decompressed. Parsing happens inside a
// collector that may be short of memory.
const maxBytes = 16 << 20

// ErrDamaged marks a file whose content is at fault, so that reading it again will not help.
var ErrDamaged = errors.New("not a usable profile")

// Profile reads and checks the profile at a path in the store.
func Profile(store *profilestore.Store, path string) (*profile.Profile, error) {
	f, err := store.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	p, err := parse(f)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return p, nil
}

func parse(r io.Reader) (*profile.Profile, error) {
	unzipped, err := gzip.NewReader(r)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is empty")
	}
	var data []byte
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(unzipped, maxBytes+1))
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the file is cut short")
	case err != nil:
		return nil, err
	case len(data) > maxBytes:
		return nil, fmt.Errorf("it unpacks to over %d MiB; open it with go tool pprof", maxBytes>>20)
	}
	p, err := profile.ParseUncompressed(data)
	if err != nil {
		return nil, err
	}
	return p, p.CheckValid()
}
