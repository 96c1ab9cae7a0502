// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	blockSize = 4 << 10
	// maxCrashSize is what a dead run keeps of its traceback, which lists every goroutine after a fatal error.
	maxCrashSize = 128 << 10
	// abandonedAfter is how long a run that cannot be probed for want of files must lie untouched to count as dead.
	abandonedAfter = 10 * time.Minute
)

// Pruned is the result of Prune.
type Pruned struct {
	// Size is that of the store's own files afterwards. It is above MaxSize only if
	// nothing is left that this process may delete, besides its last snapshot.
	Size    int64
	Deleted map[Reason]int
}

// Prune applies the retention to the caller's own run and to dead runs. It
// deletes only files that a Writer makes, and carries on past an error. Its memory
// does not depend on the number of snapshots.
func (s *Store) Prune(ownID string, keep Retention, now time.Time) (Pruned, error) {
	if s.root == nil {
		return Pruned{}, errCopy
	}
	ids, err := s.RunIDs()
	if err != nil {
		return Pruned{}, err
	}
	var runs []*keptRun
	for _, id := range slices.Backward(ids) {
		if r := s.survey(id, id == ownID, now); r != nil {
			runs = append(runs, r)
		}
	}
	result := Pruned{Deleted: map[Reason]int{}}
	w := sweeper{Retention: keep, now: now, remove: func(v victim, why Reason) bool {
		deleted, failed := s.remove(v)
		if deleted > 0 {
			result.Deleted[why] += deleted
		}
		if err == nil {
			err = failed
		}
		return failed == nil
	}}
	result.Size = w.sweep(runs)
	return result, err
}

// survey measures a run, and clears away what a dead one left half done.
func (s *Store) survey(id string, isOwn bool, now time.Time) *keptRun {
	info, infoErr := s.readInfo(id)
	// A run without run.json may be about to take its lock.
	alive, probeErr := s.probe(id)
	unclaimed := errors.Is(infoErr, fs.ErrNotExist) || errors.Is(probeErr, fs.ErrNotExist)

	r := &keptRun{id: id, size: blockSize, died: info.Ended.IsZero()}
	r.started, _ = parseRunID(id)
	r.last = r.started
	var listErr error
	r.eachSnapshot = func(visit func(storedSnapshot)) {
		listErr = s.eachStored(id, 0, func(snapshot storedSnapshot) error {
			visit(snapshot)
			return nil
		})
	}
	r.count()
	if listErr != nil {
		return nil
	}

	switch {
	case isOwn:
		r.tenure = own
	case info.Format > Format || probeErr != nil && !errors.Is(probeErr, fs.ErrNotExist):
		r.tenure = untouchable
	case alive:
		r.tenure = neighbour
	case unclaimed && now.Sub(s.touched(r)) < abandonedAfter:
		r.tenure = untouchable
	case unclaimed && infoErr != nil && r.snapshots == 0:
		_, _ = s.remove(victim{run: r}) // Foreign files may keep the directory there.
		return nil
	}
	err := s.eachOtherFile(id, func(f fs.FileInfo) {
		name, size := f.Name(), f.Size()
		switch {
		case r.tenure != dead:
		case strings.HasPrefix(name, tempPrefix) && s.root.Remove(path.Join(id, name)) == nil:
			size = 0
		case name == crashFile && size > maxCrashSize && s.truncate(path.Join(id, name), maxCrashSize) == nil:
			size = maxCrashSize
		}
		r.size += blocks(size)
		r.died = r.died || name == crashFile && size > 0
	})
	if err != nil {
		return nil
	}
	return r
}

// touched is the time of the run's last snapshot, or of a later change to its other files.
func (s *Store) touched(r *keptRun) time.Time {
	latest := r.last
	// The caller lists these files again, and sees a failure then.
	_ = s.eachOtherFile(r.id, func(f fs.FileInfo) {
		if f.ModTime().After(latest) {
			latest = f.ModTime()
		}
	})
	return latest
}

func blocks(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

func (s *Store) truncate(name string, size int64) error {
	f, err := s.root.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(size), f.Close())
}

// remove deletes a victim's files, and counts the snapshots among them.
func (s *Store) remove(v victim) (snapshots int, err error) {
	id := v.run.id
	removeSnapshot := func(snapshot storedSnapshot) error {
		for _, f := range snapshot.files {
			if err := s.unlink(id, f.name); err != nil {
				return err
			}
		}
		snapshots++
		return nil
	}
	if v.snapshot != nil {
		err = removeSnapshot(*v.snapshot)
		return snapshots, err
	}
	err = s.eachStored(id, 0, removeSnapshot)
	if err == nil {
		err = s.removeRest(id)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // A neighbour was quicker.
	}
	return snapshots, err
}

// removeRest deletes a run that has no snapshots left.
func (s *Store) removeRest(id string) error {
	unlinkOurs := func(name string) error {
		if _, ours := s.regularFile(id, name); !ours {
			return nil
		}
		return s.unlink(id, name)
	}
	// Without run.json the run is out of view at once, rather than seen in part.
	failed := unlinkOurs(infoFile)
	err := s.eachOtherFile(id, func(f fs.FileInfo) {
		if failed == nil && f.Name() != lockFile {
			failed = s.unlink(id, f.Name())
		}
	})
	if err = cmp.Or(failed, err); err != nil {
		return err
	}
	// The lock goes last, so that whoever finds the remains can probe them.
	if err = unlinkOurs(lockFile); err != nil {
		return err
	}
	_ = s.root.Remove(id) // It stays if it holds foreign files.
	return nil
}

func (s *Store) unlink(id, name string) error {
	if err := s.root.Remove(path.Join(id, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
