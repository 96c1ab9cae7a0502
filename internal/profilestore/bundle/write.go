// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package bundle packs a store into one gzipped tar file, and opens such files,
// which may come from anywhere.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

const (
	manifestFile = "bundle.json"
	format       = 1
)

type manifest struct {
	Format int `json:"format"`
}

// Write streams the runs to w, each with its outcome as it is now. It calls skipped
// for each run or file that is left out because it cannot be read.
func Write(w io.Writer, store *profilestore.Store, ids []string, skipped func(profilestore.Problem)) error {
	// Profiles are compressed already.
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	a := &archive{tar: tar.NewWriter(zipped), now: time.Now().Truncate(time.Second), buffer: make([]byte, 32<<10), skipped: skipped}
	head, err := json.Marshal(manifest{format})
	if err != nil {
		return err
	}
	if err = a.Add(manifestFile, int64(len(head)), bytes.NewReader(head)); err != nil {
		return err
	}
	for _, id := range ids {
		if err = store.Export(id, a); err != nil {
			return err
		}
	}
	return errors.Join(a.tar.Close(), zipped.Close())
}

// archive is a profilestore.Destination that writes a tar file.
type archive struct {
	tar     *tar.Writer
	now     time.Time
	buffer  []byte
	skipped func(profilestore.Problem)
}

func (a *archive) Add(path string, size int64, content io.Reader) error {
	if err := a.tar.WriteHeader(&tar.Header{Name: path, Size: size, Mode: 0o640, ModTime: a.now}); err != nil {
		return err
	}
	_, err := io.CopyBuffer(a.tar, content, a.buffer)
	return err
}

func (a *archive) Skip(p profilestore.Problem) { a.skipped(p) }
