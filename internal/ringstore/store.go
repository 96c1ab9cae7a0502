// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"
)

const (
	// DamagedSuffix ends the name of a file that was set aside. Only the last is kept.
	DamagedSuffix = ".damaged"

	// lockWait is below bbolt's retry step, so that a held lock fails at once.
	lockWait = time.Millisecond
	// growStep replaces bbolt's doubling, which would waste up to half of the file.
	growStep = 64 << 10
	// fillPercent suits IDs that only rise, and leaves records room to grow.
	fillPercent = 0.8
)

// Store is a state file that is open for writing. It is not safe for concurrent use.
type Store struct {
	path string
	db   *bbolt.DB
	file *os.File
	// broken means that bbolt panicked, and may still hold its own locks.
	broken bool
}

// Open locks the file for writing and returns what it holds. It creates a
// missing file, sets a damaged one aside and starts anew with what could be
// read, and leaves a newer or a foreign one untouched.
//
// A file that can be read but not written, such as a locked one, gives its
// contents along with the error.
func Open(path string) (*Store, *Contents, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	contents, txid, err := inspect(path)
	if err != nil {
		return nil, contents, err
	}
	s := &Store{path: path}
	if err = s.guard(func() error { return s.open(txid) }); err != nil {
		return nil, contents, errors.Join(fmt.Errorf("cannot open %q for writing: %w", path, err), s.Close())
	}
	if txid == 0 {
		// A new file gets its format version, and what was salvaged from the old one.
		err = s.Write(&Changes{Processes: contents.Processes, Workloads: contents.Workloads, Experiments: contents.Experiments})
		if err != nil {
			return nil, contents, errors.Join(err, s.Close())
		}
	}
	return s, contents, nil
}

// inspect reads the file, and moves it away if it is damaged. The transaction
// is zero if no file is left.
func inspect(path string) (contents *Contents, txid uint64, err error) {
	info, err := statRegular(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return &Contents{}, 0, os.MkdirAll(filepath.Dir(path), 0o750)
	}
	if err != nil {
		return nil, 0, err
	}
	file, err := readCopy(path)
	if err != nil {
		return nil, 0, err
	}
	if contents, txid, err = parse(file); err != nil {
		return nil, 0, fmt.Errorf("leaving %q untouched: %w", path, err)
	}
	if contents.Damage == nil {
		return contents, txid, nil
	}

	// A read-only open takes the lock, and looks at no more than the meta pages.
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if errors.Is(err, berrors.ErrTimeout) {
		contents.Damage = nil // It is the holder's to repair.
		return contents, 0, fmt.Errorf("cannot open %q for writing: %w", path, ErrLocked)
	}
	if err == nil {
		_ = db.Close() // Nothing was written.
	}
	if err = os.Rename(path, path+DamagedSuffix); err != nil {
		return contents, 0, fmt.Errorf("cannot set the damaged file aside (%w): %w", contents.Damage, err)
	}
	return contents, 0, nil
}

func (s *Store) open(checked uint64) (err error) {
	// NoFreelistSync must stay off: with it bbolt reads pages on a goroutine of
	// its own, where guard cannot catch a panic.
	s.db, err = bbolt.Open(s.path, 0o600, &bbolt.Options{
		Timeout:      lockWait,
		NoStatistics: true,
		OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
			var err error
			s.file, err = os.OpenFile(name, flag, mode)
			return s.file, err
		},
	})
	if errors.Is(err, berrors.ErrTimeout) {
		return ErrLocked
	}
	if err != nil {
		return err
	}
	s.db.AllocSize = growStep
	return s.db.View(func(tx *bbolt.Tx) error {
		// A new file begins at transaction 1.
		if uint64(tx.ID()) != max(checked, 1) {
			return errors.New("another writer changed it while it was being checked")
		}
		return nil
	})
}

// guard turns bbolt's panics and memory faults into errors. They can come of a
// file that is damaged while it is open.
func (s *Store) guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			s.broken = true
			err = fmt.Errorf("it was damaged while open: %v", r)
		}
	}()
	return f()
}

// Write commits the changes, all or none. After an error, close the store and open it again.
func (s *Store) Write(changes *Changes) error {
	err := s.guard(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error { return write(tx, changes) })
	})
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", s.path, err)
	}
	return nil
}

func write(tx *bbolt.Tx, changes *Changes) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
	if err != nil {
		return err
	}
	bucket.FillPercent = fillPercent
	// The bucket's sequence counts its records, so that a reader notices lost ones.
	records := bucket.Sequence()
	put := func(key, value []byte) {
		if bucket.Get(key) == nil {
			records++
		}
		if err == nil {
			err = bucket.Put(key, value)
		}
	}
	remove := func(kind byte, ids []uint64) {
		for _, id := range ids {
			if key := appendKey(nil, kind, id); err == nil && bucket.Get(key) != nil {
				records--
				err = bucket.Delete(key)
			}
		}
	}

	// bbolt keeps the values until the commit, so they share one buffer that only grows.
	c := coder{buf: make([]byte, 0, 256*(len(changes.Processes)+len(changes.Workloads)+1))}
	if records == 0 {
		put(c.seal(kindFormat, 0, func() {}))
	}
	remove(kindProcess, changes.DeletedProcesses)
	remove(kindWorkload, changes.DeletedWorkloads)
	for i := range changes.Processes {
		p := &changes.Processes[i]
		put(c.seal(kindProcess, p.ID, func() { c.process(p) }))
	}
	for i := range changes.Workloads {
		w := &changes.Workloads[i]
		put(c.seal(kindWorkload, w.ID, func() { c.workload(w) }))
	}
	if len(changes.Experiments) > 0 {
		put(c.seal(kindExperiments, 0, func() { c.experiments(&changes.Experiments) }))
	}
	if err != nil {
		return err
	}
	return bucket.SetSequence(records)
}

// Size returns the length of the file. It fails if the path no longer leads to
// that file, as then what is written would not be found again.
func (s *Store) Size() (int64, error) {
	open, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	if named, err := os.Stat(s.path); err != nil || !os.SameFile(open, named) {
		return 0, fmt.Errorf("%q was removed or replaced while open", s.path)
	}
	return open.Size(), nil
}

// Close releases the file.
func (s *Store) Close() error {
	if s.broken {
		// bbolt's Close could wait for ever, and its mapping keeps the file
		// locked. Moving the file away frees the path for the next Open.
		var err error
		if _, gone := s.Size(); gone == nil {
			err = os.Rename(s.path, s.path+DamagedSuffix)
		}
		return errors.Join(err, s.file.Close())
	}
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}
