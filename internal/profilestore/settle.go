// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"errors"
	"io/fs"
	"os"
	"path"
)

var errCopy = errors.New("a copy of a store cannot be changed")

// Settle stores the OOM counter of each dead run whose cgroup is in sight, so
// that a later kill in that cgroup is not put down to it. Call it on start.
func (s *Store) Settle() error {
	if s.root == nil {
		return errCopy
	}
	ids, err := s.RunIDs()
	for _, id := range ids {
		if _, missing := fs.Lstat(s.fsys, path.Join(id, observedFile)); missing == nil {
			continue
		}
		info, unread := s.readInfo(id)
		if unread != nil || info.Format > Format || !info.Ended.IsZero() {
			continue
		}
		if alive, doubt := s.probe(id); alive || doubt != nil {
			continue
		}
		if kills := info.Cgroup.killsNow(); kills != nil {
			write := asJSON(observation{OOMKills: kills})
			err = errors.Join(err, s.publishInDeadRun(id, observedFile, func(f *os.File) error { return write(f) }))
		}
	}
	return err
}

// publishInDeadRun adds a file to a run that is over. A Prune, in this process or
// in another, may delete the temporary file as one that the run left behind. Each
// Prune passes a run once, so a few tries are enough.
func (s *Store) publishInDeadRun(id, name string, write func(*os.File) error) (err error) {
	const tries = 4
	for range tries {
		err = publishIn(s.root, id, name, write)
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}
