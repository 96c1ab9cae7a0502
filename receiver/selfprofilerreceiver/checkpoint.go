// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

const (
	checkpointFormat   = 1
	maxCheckpointBytes = 4 << 20
)

var errNewerCheckpoint = errors.New("it was written by a newer version, and is left alone")

// checkpointFile is described in docs/formats/checkpoint.md.
type checkpointFile struct {
	Format int                 `json:"format"`
	Runs   map[string]progress `json:"runs"`
}

// checkpoint is the progress of each run. Memory holds it even if the file cannot.
type checkpoint struct {
	path   string
	lock   *flock.Flock
	runs   map[string]progress
	loaded bool
	// dirty says that the file is behind.
	dirty bool
	// unusable is why the file must not be replaced.
	unusable error
}

func newCheckpoint(path string) *checkpoint {
	return &checkpoint{path: path, lock: flock.New(path+".lock", flock.SetPermissions(0o640)), runs: map[string]progress{}}
}

// claim reports whether this receiver is the one to send. Of several with the
// same checkpoint only one is, and another takes over when it ends. Where
// there can be no lock, as on a read-only volume, sending twice beats not sending.
func (c *checkpoint) claim() bool {
	_ = os.MkdirAll(filepath.Dir(c.path), 0o750) // save reports the same trouble.
	locked, err := c.lock.TryLock()
	if !locked && err == nil {
		c.loaded = false // The holder moves it on.
	}
	return locked || err != nil
}

// load reads the file once. After an error everything is sent again.
func (c *checkpoint) load() error {
	if c.loaded {
		return nil
	}
	c.loaded = true
	info, err := os.Stat(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && !info.Mode().IsRegular() {
		c.unusable = errors.New("it is not a regular file")
		return c.unusable
	}
	f, err := os.Open(c.path)
	if err != nil {
		return err
	}
	defer f.Close()
	var stored checkpointFile
	err = json.NewDecoder(io.LimitReader(f, maxCheckpointBytes)).Decode(&stored)
	switch {
	case stored.Format > checkpointFormat:
		c.unusable = fmt.Errorf("format %d: %w", stored.Format, errNewerCheckpoint)
		return c.unusable
	case err != nil:
		return err
	case stored.Format < 1 || stored.Runs == nil:
		return errors.New("it is not a checkpoint")
	}
	c.runs = stored.Runs
	return nil
}

func (c *checkpoint) advance(t task) {
	c.runs[t.run.ID], c.dirty = c.runs[t.run.ID].after(t), true
}

// keep forgets the runs that retention has deleted.
func (c *checkpoint) keep(ids []string) {
	for id := range c.runs {
		if !slices.Contains(ids, id) {
			delete(c.runs, id)
			c.dirty = true
		}
	}
}

// save replaces the file if it is behind. It does not sync: what a power cut takes is sent again.
func (c *checkpoint) save() error {
	if c.unusable != nil || !c.dirty {
		return c.unusable
	}
	data, err := json.Marshal(checkpointFile{checkpointFormat, c.runs})
	if err != nil {
		return err
	}
	temp := c.path + ".tmp"
	_ = os.Remove(temp) // With O_EXCL, this follows no link that was left there.
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(temp, c.path)
	}
	c.dirty = err != nil
	return err
}

func (c *checkpoint) release() { _ = c.lock.Close() }
