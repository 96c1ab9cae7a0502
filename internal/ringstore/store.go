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
	// lockWait is below bbolt's retry step, so that a held lock fails at once.
	lockWait = time.Millisecond
	// growStep replaces bbolt's doubling, which would waste up to half of the file.
	growStep = 64 << 10
	// fillPercent suits IDs that only rise, and leaves records room to grow.
	fillPercent = 0.8
)

var errChanged = errors.New("another writer changed it while it was being checked")

// Store is a state file that is open for writing. It is not safe for concurrent use.
type Store struct {
	path string
	db   *bbolt.DB
	file *os.File
	// limit is the most processes, and the most workloads, that are kept of a file.
	limit int
	// broken means that bbolt panicked, and may still hold its own locks.
	broken bool
}

// Open locks the file for writing and returns what it holds: of the processes, and of
// the workloads, the most recently seen up to limit. It creates a missing file. It
// replaces one that is damaged, holds more than that or is mostly empty by one with
// those records. It leaves untouched a newer file, and any that is not provably ours.
//
// A file that can be read but not written, such as a locked one, gives its
// contents along with the error.
func Open(path string, limit int) (*Store, *Contents, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := finishReplacement(path); err != nil {
		return nil, nil, err
	}
	contents, summary, err := load(path, limit)
	if err != nil {
		return nil, nil, err
	}
	s := &Store{path: path, limit: limit}
	if err := s.takeOver(contents, summary); err != nil {
		if errors.Is(err, ErrLocked) {
			contents.Damage = nil // It is the holder's to repair.
		}
		return nil, contents, errors.Join(fmt.Errorf("cannot open %q for writing: %w", path, err), s.Close())
	}
	// A kill may have left an unfinished replacement. Mostly there is none to remove.
	_ = os.Remove(path + replacementSuffix)
	return s, contents, nil
}

// load reads the file. A missing or an empty one holds nothing, as of transaction zero.
func load(path string, limit int) (*Contents, *Summary, error) {
	info, err := statRegular(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return &Contents{}, &Summary{}, os.MkdirAll(filepath.Dir(path), 0o750)
	}
	kept := &collector{limit: limit}
	if err == nil {
		kept.expected = min(limit, int(min(info.Size()/typicalRecord, maxExpected)))
	}
	summary, err := Scan(path, kept)
	if errors.Is(err, ErrForeign) {
		return nil, nil, fmt.Errorf("%w. It is left untouched: change 'state::path', or move the file away", err)
	}
	if err != nil {
		return nil, nil, err
	}
	return kept.contents(summary), summary, nil
}

// takeOver opens the file, and makes it hold the contents and no more.
func (s *Store) takeOver(contents *Contents, summary *Summary) error {
	excess := contents.DroppedProcesses+contents.DroppedWorkloads > 0
	if contents.Damage != nil || excess || summary.mostlyEmpty() {
		txid, err := replace(s.path, contents, summary.txid)
		if err == nil {
			return s.guard(func() error { return s.open(txid) })
		}
		if contents.Damage != nil {
			return fmt.Errorf("it is damaged (%w), and cannot be replaced: %w", contents.Damage, err)
		}
		// A sound file can be used without shrinking. That is the only way if its directory is not writable.
	}
	if err := s.guard(func() error { return s.open(summary.txid) }); err != nil {
		return err
	}
	if excess {
		return s.guard(func() error { return s.db.Update(func(tx *bbolt.Tx) error { return rewrite(tx, contents) }) })
	}
	if summary.txid == 0 {
		// A new file gets its format version.
		return s.Write(&Changes{})
	}
	return nil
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
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Op == "write" && checked == 0 {
		// A full disk has cut our new file short. The next Open would refuse that stub as foreign, but accepts an empty file.
		return errors.Join(err, os.Truncate(s.path, 0))
	}
	if err != nil {
		return err
	}
	s.db.AllocSize = growStep
	return s.db.View(func(tx *bbolt.Tx) error {
		// A new file begins at transaction 1.
		if uint64(tx.ID()) != max(checked, 1) {
			return errChanged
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

// rewrite makes the contents all that the file holds.
func rewrite(tx *bbolt.Tx, c *Contents) error {
	if err := tx.DeleteBucket([]byte(bucketName)); err != nil {
		return err
	}
	return write(tx, &Changes{Processes: c.Processes, Workloads: c.Workloads, Experiments: c.Experiments})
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
	c := coder{buf: make([]byte, 0, typicalRecord*(len(changes.Processes)+len(changes.Workloads)+1))}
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
		return s.abandon()
	}
	if s.db == nil {
		return nil
	}
	return s.db.Close()
}

// abandon frees the path of a broken store for the next Open. bbolt's Close could
// wait for ever, and its mapping keeps the file locked, so the file is set aside.
func (s *Store) abandon() error {
	if _, gone := s.Size(); gone != nil {
		return s.file.Close()
	}
	// The file is ours even if nothing in it shows that any longer.
	salvaged := &Contents{}
	kept := &collector{limit: s.limit}
	if summary, err := scanFile(s.file, kept); err == nil {
		salvaged = kept.contents(summary)
	}
	_, err := writeReplacement(s.path, salvaged)
	err = errors.Join(err, s.file.Close())
	if err != nil {
		return err
	}
	return swap(s.path, true)
}
