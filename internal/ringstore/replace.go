// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

const (
	// DamagedSuffix ends the name of a file that was set aside. Only the last is kept.
	DamagedSuffix = ".damaged"
	// replacementSuffix ends the name of a new file until it is complete.
	replacementSuffix = ".replacement"

	// recordsPerCommit bounds the memory that writing a replacement takes.
	recordsPerCommit = 8192
	// leastShrink is the size under which a file is not worth shrinking.
	leastShrink = 4 << 20
)

// mostlyEmpty reports whether the records take less than a quarter of the file. bbolt never gives room back.
func (s *Summary) mostlyEmpty() bool {
	return s.fileBytes >= leastShrink && s.recordBytes < s.fileBytes/4
}

// replace puts a file with the contents in the place of the one that they were read
// from, and returns its transaction. The old file moves only once the new one is on disk.
func replace(path string, contents *Contents, checked uint64) (txid uint64, err error) {
	if err := requireIdle(path, checked); err != nil {
		return 0, err
	}
	txid, err = writeReplacement(path, contents)
	if err != nil {
		return 0, err
	}
	if err := requireIdle(path, checked); err != nil {
		return 0, errors.Join(err, os.Remove(path+replacementSuffix))
	}
	return txid, swap(path, contents.Damage != nil)
}

// requireIdle fails if a writer holds the file, or has changed it since the transaction that was checked.
func requireIdle(path string, checked uint64) error {
	// A read-only open takes the lock, and looks at no more than the meta pages.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if errors.Is(err, berrors.ErrTimeout) {
		return ErrLocked
	}
	if err != nil {
		// No writer can open this file either.
		return nil
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if uint64(tx.ID()) != checked {
			return errChanged
		}
		return nil
	})
}

// writeReplacement writes and syncs a new file beside path, or else leaves none.
func writeReplacement(path string, contents *Contents) (txid uint64, err error) {
	s := &Store{path: path + replacementSuffix}
	// One may be left from a kill.
	if err := os.Remove(s.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	err = s.open(0)
	if err == nil {
		txid, err = s.fill(contents)
	}
	if s.db != nil && !s.broken {
		err = errors.Join(err, s.db.Close())
	}
	if err != nil {
		_ = os.Remove(s.path) // It may never have been created.
	}
	return txid, err
}

// fill writes the contents to a new file, and returns the last transaction.
func (s *Store) fill(contents *Contents) (txid uint64, err error) {
	commits := []Changes{{Experiments: contents.Experiments}}
	for chunk := range slices.Chunk(contents.Processes, recordsPerCommit) {
		commits = append(commits, Changes{Processes: chunk})
	}
	for chunk := range slices.Chunk(contents.Workloads, recordsPerCommit) {
		commits = append(commits, Changes{Workloads: chunk})
	}
	for i := range commits {
		if err := s.Write(&commits[i]); err != nil {
			return 0, err
		}
	}
	// Another collector that repairs the same file would have removed this one.
	if _, err := s.Size(); err != nil {
		return 0, err
	}
	err = s.db.View(func(tx *bbolt.Tx) error {
		txid = uint64(tx.ID())
		return nil
	})
	return txid, err
}

// swap moves a complete replacement into place.
func swap(path string, keepOld bool) error {
	var err error
	if keepOld {
		err = os.Rename(path, path+DamagedSuffix)
	}
	if err == nil {
		err = os.Rename(path+replacementSuffix, path)
	}
	if _, statErr := os.Lstat(path); err != nil && statErr == nil {
		return errors.Join(err, os.Remove(path+replacementSuffix))
	}
	return err
}

// finishReplacement completes a swap that a kill interrupted between its two renames.
// Without a damaged file there was no such swap, and the replacement may be unfinished.
func finishReplacement(path string) error {
	_, old := os.Lstat(path)
	_, replacement := os.Lstat(path + replacementSuffix)
	_, damaged := os.Lstat(path + DamagedSuffix)
	if errors.Is(old, fs.ErrNotExist) && replacement == nil && damaged == nil {
		return os.Rename(path+replacementSuffix, path)
	}
	return nil
}
