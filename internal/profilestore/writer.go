// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/filelock"
)

// Writer records one run. It is safe for concurrent use, and never syncs.
type Writer struct {
	dir string

	// snapshotMu is held while a snapshot is written, so they finish in order.
	snapshotMu sync.Mutex
	seq        int64
	buffer     *bufio.Writer
	written    atomic.Int64

	metrics metricsLog
	// aside counts the lines that TraceAside has added to the present trace.csv.
	aside atomic.Int64

	// mu guards the rest, and is never held while a profile is written.
	mu      sync.Mutex
	info    Info
	stale   bool // stale says that info has changes that run.json lacks.
	lock    *os.File
	trace   *os.File // trace is nil if trace.csv lacks some of the samples.
	samples []Sample
	line    []byte
	// kept holds the files that change only at a reload, by name.
	kept map[string]*keptFile
}

// keptFile is content that Ensure writes again if its file is missing or stale.
type keptFile struct {
	data  []byte
	stale bool
}

// NewWriter prepares a run in the store at dir, but touches no file: call Ensure.
// It fills in info's Format, and its ID if that is empty.
func NewWriter(dir string, info Info) *Writer {
	info.Format = Format
	if info.ID == "" {
		info.ID = NewRunID(info.Started)
	}
	return &Writer{
		dir:     filepath.Join(dir, info.ID),
		info:    info,
		buffer:  bufio.NewWriterSize(nil, 32<<10),
		samples: make([]Sample, 0, traceMax),
		kept:    map[string]*keptFile{},
	}
}

// ID is the run's id.
func (w *Writer) ID() string { return filepath.Base(w.dir) }

// Ensure makes the run's directory and takes its lock, unless that is done. Call
// it again at any time to recover from a failure, or from the deletion of the
// directory. It reports whether the directory is new, even with an error.
func (w *Writer) Ensure() (created bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isStillNamed(w.lock, lockFile) {
		created, err = w.takeLock()
		if err != nil {
			return false, err
		}
		for _, f := range w.kept {
			f.stale = true
		}
	}
	_, err = os.Lstat(filepath.Join(w.dir, infoFile))
	if err != nil || w.stale {
		if err = w.writeInfo(); err != nil {
			return created, err
		}
	}
	if !w.isStillNamed(w.trace, traceFile) {
		err = w.rewriteTrace()
	}
	for name, f := range w.kept {
		if err == nil && f.stale {
			err = w.writeKept(name)
		}
	}
	return created, err
}

// keep stores a value as JSON, now or else in Ensure.
func (w *Writer) keep(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kept[name] = &keptFile{data: data}
	return w.writeKept(name)
}

func (w *Writer) writeKept(name string) error {
	f := w.kept[name]
	err := w.publish(name, func(out io.Writer) error {
		_, err := out.Write(f.data)
		return err
	})
	f.stale = err != nil
	return err
}

// isStillNamed reports whether f is open, and has been neither deleted nor replaced.
func (w *Writer) isStillNamed(f *os.File, name string) bool {
	if f == nil {
		return false
	}
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Lstat(filepath.Join(w.dir, name))
	return err == nil && os.SameFile(held, named)
}

// takeLock reports whether it took a new lock.
func (w *Writer) takeLock() (bool, error) {
	if w.lock != nil && w.locked() {
		return false, nil
	}
	for _, dir := range []string{filepath.Dir(w.dir), w.dir} {
		if err := makeDir(dir); err != nil {
			return false, err
		}
	}
	lock, err := w.open(lockFile, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return false, err
	}
	// Only readers can make this wait, and they hold their lock for an instant.
	if err = filelock.Lock(lock); err != nil {
		_ = lock.Close()
		return false, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	if w.lock != nil {
		_ = w.lock.Close()
	}
	w.lock = lock
	return true, nil
}

// locked reports whether the lock file is locked. On some network file systems inode numbers
// change, so isStillNamed can miss our own lock, and taking it again would wait for ever.
func (w *Writer) locked() bool {
	f, err := w.open(lockFile, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer f.Close()
	held, _ := filelock.HeldByOther(f)
	return held
}

// open opens a file of the run, but not through a link out of the store.
func (w *Writer) open(name string, flag int) (*os.File, error) {
	root, err := os.OpenRoot(filepath.Dir(w.dir))
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return openIn(root, filepath.Join(w.ID(), name), flag, fileMode)
}

func (w *Writer) publish(name string, write func(io.Writer) error) error {
	root, err := os.OpenRoot(filepath.Dir(w.dir))
	if err != nil {
		return err
	}
	defer root.Close()
	return publishIn(root, w.ID(), name, func(f *os.File) error {
		if err := write(f); err != nil {
			return err
		}
		size, err := f.Seek(0, io.SeekCurrent)
		w.written.Add(blocks(size))
		return err
	})
}

// Written adds up the files that it has published, measured as Retention measures them.
func (w *Writer) Written() int64 { return w.written.Load() }

func asJSON(value any) func(io.Writer) error {
	return func(out io.Writer) error { return json.NewEncoder(out).Encode(value) }
}

func (w *Writer) writeInfo() error {
	w.stale = true
	if w.lock == nil {
		return errors.New("the run has no directory")
	}
	err := w.publish(infoFile, asJSON(w.info))
	w.stale = err != nil
	return err
}

// Update changes the run's Info, and stores it if it differs. After an error
// Ensure stores it.
func (w *Writer) Update(change func(*Info)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.info
	change(&w.info)
	if w.info == before {
		return nil
	}
	return w.writeInfo()
}

// CrashFile opens the file for debug.SetCrashOutput. The caller closes it.
func (w *Writer) CrashFile() (*os.File, error) {
	return w.open(crashFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
}

// Trace adds a sample to the run's memory over time: one write, and nearly
// always no allocation. After an error Ensure stores it.
func (w *Writer) Trace(s Sample) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.samples = append(w.samples, s)
	full := len(w.samples) >= traceMax
	if full {
		w.samples = thinTrace(w.samples)
	}
	if w.trace == nil {
		return nil
	}
	if full || w.aside.Load() >= maxAside {
		return w.rewriteTrace()
	}
	w.line = appendSample(w.line[:0], s)
	_, err := w.trace.Write(w.line)
	if err != nil {
		w.closeTrace() // The file may end in half a line, so Ensure must write it anew.
	}
	return err
}

// TraceAside adds a line to trace.csv without waiting for the writer's other callers, and reports whether it did.
// The line is for a kill that is near: it is gone once the file is written anew.
func (w *Writer) TraceAside(s Sample) bool {
	if w.aside.Add(1) > maxAside {
		return false
	}
	trace, err := w.open(traceFile, os.O_WRONLY|os.O_APPEND)
	if err != nil {
		return false
	}
	defer trace.Close()
	_, err = trace.Write(appendSample(nil, s))
	return err == nil
}

func (w *Writer) rewriteTrace() error {
	w.closeTrace()
	w.aside.Store(0)
	err := w.publish(traceFile, func(out io.Writer) error {
		_, err := out.Write(encodeTrace(w.samples))
		return err
	})
	if err == nil {
		w.trace, err = w.open(traceFile, os.O_WRONLY|os.O_APPEND)
	}
	return err
}

func (w *Writer) closeTrace() {
	if w.trace != nil {
		_ = w.trace.Close()
		w.trace = nil
	}
}

// Source produces one profile of a snapshot.
type Source struct {
	Kind  Kind
	Write func(io.Writer) error
}

// Snapshot writes the profiles in order, each appearing as soon as it is whole,
// and then the details. A profile that fails does not stop the others. It
// returns how many profiles appeared.
func (w *Writer) Snapshot(at time.Time, trigger Trigger, details Details, sources ...Source) (written int, err error) {
	w.snapshotMu.Lock()
	defer w.snapshotMu.Unlock()
	w.seq++
	name := snapshotName(at, w.seq, trigger)
	for _, source := range sources {
		failed := w.publish(name+"."+string(source.Kind)+profileSuffix, func(out io.Writer) error {
			// The buffer also remembers a write error, which runtime/pprof may drop.
			w.buffer.Reset(out)
			if err := source.Write(w.buffer); err != nil {
				return err
			}
			return w.buffer.Flush()
		})
		if failed == nil {
			written++
		} else if err == nil {
			err = fmt.Errorf("writing the %s profile: %w", source.Kind, failed)
		}
	}
	if written > 0 {
		err = errors.Join(err, w.publish(name+"."+detailsSuffix, asJSON(details)))
	}
	return written, err
}

// Close releases the lock, after which the run counts as over. A process that
// records itself never calls it: its exit does the same.
func (w *Writer) Close() error {
	w.metrics.mu.Lock()
	w.metrics.close()
	w.metrics.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeTrace()
	if w.lock == nil {
		return nil
	}
	lock := w.lock
	w.lock = nil
	return lock.Close()
}
