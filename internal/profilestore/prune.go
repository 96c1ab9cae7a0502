// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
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
// deletes only files that a Writer makes, and carries on past an error.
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
	files, err := s.list(id)
	if err != nil {
		return nil
	}

	r := &keptRun{id: id, size: blockSize}
	r.started, _ = parseRunID(id)
	r.last = r.started
	for i := range files.snapshots {
		snapshot := &keptSnapshot{storedSnapshot: &files.snapshots[i]}
		for _, f := range snapshot.files {
			snapshot.size += blocks(f.Size())
		}
		r.snapshots = append(r.snapshots, snapshot)
		r.size += snapshot.size
		r.last = snapshot.Time
	}

	switch {
	case isOwn:
		r.tenure = own
	case info.Format > Format || probeErr != nil && !errors.Is(probeErr, fs.ErrNotExist):
		r.tenure = untouchable
	case alive:
		r.tenure = neighbour
	case unclaimed && now.Sub(files.touched(r.last)) < abandonedAfter:
		r.tenure = untouchable
	case unclaimed && infoErr != nil && len(r.snapshots) == 0:
		_, _ = s.remove(victim{run: r}) // Foreign files may keep the directory there.
		return nil
	}
	for name, f := range files.others {
		size := f.Size()
		switch {
		case r.tenure != dead:
		case strings.HasPrefix(name, tempPrefix) && s.root.Remove(path.Join(id, name)) == nil:
			size = 0
		case name == crashFile && size > maxCrashSize && s.truncate(path.Join(id, name), maxCrashSize) == nil:
			size = maxCrashSize
		}
		r.size += blocks(size)
		r.died = r.died || name == crashFile && size > 0
	}
	r.died = r.died || info.Ended.IsZero()
	return r
}

// touched is the latest of since and the times at which the run's other files changed.
func (l listing) touched(since time.Time) time.Time {
	for _, f := range l.others {
		if f.ModTime().After(since) {
			since = f.ModTime()
		}
	}
	return since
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
	if v.snapshot != nil {
		for _, f := range v.snapshot.files {
			if err = s.unlink(id, f.Name()); err != nil {
				return 0, err
			}
		}
		return 1, nil
	}
	for _, snapshot := range v.run.snapshots {
		if snapshot.gone {
			continue
		}
		if _, err = s.remove(victim{run: v.run, snapshot: snapshot}); err != nil {
			return snapshots, err
		}
		snapshots++
	}
	files, _ := s.list(id) // A neighbour may have been quicker.
	// Without run.json the run is out of view at once, rather than seen in part.
	// The lock goes last, so that whoever finds the remains can probe them.
	names := []string{infoFile}
	for name := range files.others {
		if name != lockFile {
			names = append(names, name)
		}
	}
	for _, name := range append(names, lockFile) {
		if _, ours := files.others[name]; !ours {
			continue
		}
		if err = s.unlink(id, name); err != nil {
			return snapshots, err
		}
	}
	_ = s.root.Remove(id) // It stays if it holds foreign files.
	return snapshots, nil
}

func (s *Store) unlink(id, name string) error {
	if err := s.root.Remove(path.Join(id, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
