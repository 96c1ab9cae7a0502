// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/filelock"
)

const (
	checkpointFormat   = 1
	maxCheckpointBytes = 4 << 20
	// checkpointStart is how every checkpoint begins that names a run. It identifies a damaged one as ours.
	checkpointStart = `{"format":1,"runs":{"run-`
)

var (
	errDamagedCheckpoint = errors.New("it is damaged")
	errNewerCheckpoint   = errors.New("it was written by a newer version, and is left alone")
	errNotACheckpoint    = errors.New("it is not a checkpoint of this receiver, and is left alone: move it, or set another 'checkpoint_file'")
)

// checkpointFile is described in docs/formats/checkpoint.md.
type checkpointFile struct {
	Format int                  `json:"format"`
	Runs   map[string]*progress `json:"runs"`
}

// checkpoint is the progress of each run. It is kept in memory even if the file cannot be written.
type checkpoint struct {
	path string
	// lock is nil unless this receiver holds the lock.
	lock *os.File
	runs map[string]*progress
	// saved is what the file holds, as far as is known. Equal content is not written again.
	saved  []byte
	loaded bool
}

func newCheckpoint(path string) *checkpoint {
	return &checkpoint{path: path, runs: map[string]*progress{}}
}

// claim reports whether this receiver is the one to send. Of several with the
// same checkpoint only one is, and another takes over when it ends. If no lock can
// be taken, as on a read-only volume, each one sends: a repeat is better than a loss.
func (c *checkpoint) claim() bool {
	if c.lock != nil {
		return true
	}
	f, err := openLockFile(c.path + ".lock")
	if err != nil {
		return true
	}
	taken, err := filelock.TryLock(f)
	if taken {
		c.lock = f
		return true
	}
	_ = f.Close()
	if err != nil {
		return true
	}
	// The holder keeps changing the checkpoint, so it must be read again after a takeover.
	c.loaded = false
	return false
}

// openLockFile prefers to open for writing, which an exclusive lock needs on NFS.
// Reading is enough elsewhere, and is all that is allowed if another user made the file.
func openLockFile(path string) (*os.File, error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o750) // If this fails, save fails too and reports it.
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o640)
	if err != nil {
		return os.Open(path)
	}
	return f, nil
}

// load reads the file once. After an error everything is sent again.
func (c *checkpoint) load() error {
	if c.loaded {
		return nil
	}
	c.loaded = true
	runs, err := readCheckpoint(c.path)
	if runs != nil {
		c.runs = runs
	}
	c.saved = c.encode()
	return err
}

// readCheckpoint returns no runs and no error if there is no file.
func readCheckpoint(path string) (map[string]*progress, error) {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotACheckpoint
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxCheckpointBytes))
	if err != nil {
		return nil, err
	}
	return parseCheckpoint(data)
}

func parseCheckpoint(data []byte) (map[string]*progress, error) {
	var stored checkpointFile
	err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &stored)
	if stored.Format > checkpointFormat {
		return nil, fmt.Errorf("format %d: %w", stored.Format, errNewerCheckpoint)
	}
	if err == nil && stored.valid() {
		return stored.Runs, nil
	}
	// A power cut can leave the file cut short at any length, even empty.
	shared := min(len(data), len(checkpointStart))
	if string(data[:shared]) == checkpointStart[:shared] {
		return nil, errDamagedCheckpoint
	}
	return nil, errNotACheckpoint
}

func (c checkpointFile) valid() bool {
	for id, p := range c.Runs {
		if !strings.HasPrefix(id, "run-") || p == nil {
			return false
		}
		for _, done := range p.Done {
			if !done.ordered() {
				return false
			}
		}
	}
	return c.Format == checkpointFormat && c.Runs != nil
}

func (c *checkpoint) progress(runID string) *progress {
	if c.runs[runID] == nil {
		c.runs[runID] = &progress{}
	}
	return c.runs[runID]
}

// keep forgets all runs but the given ones. Retention has deleted the others.
func (c *checkpoint) keep(ids []string) {
	maps.DeleteFunc(c.runs, func(id string, _ *progress) bool { return !slices.Contains(ids, id) })
}

func (c *checkpoint) encode() []byte {
	data, _ := json.Marshal(checkpointFile{checkpointFormat, c.runs}) // Maps of numbers always encode.
	return append(data, '\n')
}

// save replaces the file if the progress has changed. It does not sync, so a power cut may cause repeats.
func (c *checkpoint) save() error {
	if !c.loaded {
		return nil
	}
	data := c.encode()
	if bytes.Equal(data, c.saved) {
		return nil
	}
	c.saved = nil // After a failure, the next call tries again whatever the progress is.
	temp := c.path + ".tmp"
	for _, path := range []string{c.path, temp} {
		_, err := readCheckpoint(path)
		if err != nil && !errors.Is(err, errDamagedCheckpoint) {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	_ = os.Remove(temp) // If it stays, O_EXCL reports that.
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, c.path); err != nil {
		return err
	}
	c.saved = data
	return nil
}

func (c *checkpoint) release() {
	if c.lock != nil {
		_ = c.lock.Close()
		c.lock = nil
	}
}
