// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package bundle packs a store into one gzipped tar file, and opens such files,
// which may come from anywhere.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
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

// Write streams the runs to w, each with its outcome as it is now. The problems
// are runs and files that were left out because they could not be read.
func Write(w io.Writer, store *profilestore.Store, ids []string) ([]profilestore.Problem, error) {
	// Profiles are compressed already.
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(zipped)
	now := time.Now().Truncate(time.Second)
	emit := func(path string, data []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: path, Size: int64(len(data)), Mode: 0o640, ModTime: now}); err != nil {
			return err
		}
		_, err := archive.Write(data)
		return err
	}
	head, err := json.Marshal(manifest{format})
	if err == nil {
		err = emit(manifestFile, head)
	}
	if err != nil {
		return nil, err
	}
	var problems []profilestore.Problem
	for _, id := range ids {
		run, err := store.Run(id)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				problems = append(problems, profilestore.Problem{Path: id, Err: err})
			}
			continue
		}
		skipped, err := store.Export(run, emit)
		if problems = append(problems, skipped...); err != nil {
			return problems, err
		}
	}
	return problems, errors.Join(archive.Close(), zipped.Close())
}
