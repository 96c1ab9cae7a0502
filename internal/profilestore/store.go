// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/filelock"
)

// maxProblems bounds the damaged snapshots that are named for one run.
const maxProblems = 100

// ErrNewerFormat is the error for a run that a later version wrote.
var ErrNewerFormat = errors.New("written by a newer version of the selfprofiler")

// Store reads a snapshot directory, or a copy of one. It caches nothing, and
// is safe for concurrent use.
type Store struct {
	fsys fs.FS
	// root is nil for a copy.
	root *os.Root
}

// Open opens a directory on this host. It tells live runs by their locks, and
// follows no link out of the directory. If the directory may be deleted and made
// anew, open it for each use.
func Open(dir string) (*Store, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Store{fsys: root.FS(), root: root}, nil
}

// FromFS reads a copy that Export made, whose runs are as they were then.
func FromFS(fsys fs.FS) *Store { return &Store{fsys: fsys} }

// Close releases the directory.
func (s *Store) Close() error {
	if s.root == nil {
		return nil
	}
	return s.root.Close()
}

// Runs reads every run, newest first. The problems are runs that cannot be read
// at all; a damaged file within a run is among that run's Problems.
func (s *Store) Runs() (runs []*Run, problems []Problem, err error) {
	ids, err := s.RunIDs()
	for _, id := range ids {
		if run, err := s.Run(id); err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, problem(id, err))
		}
	}
	return runs, problems, err
}

// Run reads one run with all of its snapshots, but none of their profiles. The
// error is fs.ErrNotExist for a run that retention has deleted, or that is not
// yet in view. Its memory grows with the run, so a collector uses Summary.
func (s *Store) Run(id string) (*Run, error) {
	return s.readRun(id, func(list []Snapshot, snapshot Snapshot) []Snapshot { return append(list, snapshot) })
}

// Summary is Run in bounded memory. Its snapshots have no Classes, and of more
// than 512 it holds those that a report rests on and a sample of the others.
// The last eight are always there, and so is the last heap profile.
func (s *Store) Summary(id string) (*Run, error) {
	return s.readRun(id, addToSummary)
}

func noSuchRun(id string) error {
	return fmt.Errorf("%q is not the id of a run: %w", id, fs.ErrNotExist)
}

func (s *Store) readRun(id string, add func([]Snapshot, Snapshot) []Snapshot) (*Run, error) {
	started, ok := parseRunID(id)
	if !ok {
		return nil, noSuchRun(id)
	}
	// The order matters. A Writer takes its lock before run.json appears, so a run that has
	// the file and then no lock is dead. Its files no longer change when they are read below.
	_, statErr := fs.Lstat(s.fsys, path.Join(id, infoFile))
	alive, probeErr := s.probe(id)

	info, err := s.readInfo(id)
	if info.Format > Format {
		return nil, fmt.Errorf("format %d: %w", info.Format, ErrNewerFormat)
	}
	r := &Run{Info: info}
	r.ID = id
	if err != nil {
		r.Problems = append(r.Problems, problem(path.Join(id, infoFile), err))
	}
	if err = s.readSnapshots(r, add); err != nil {
		return nil, err
	}
	if errors.Is(statErr, fs.ErrNotExist) && r.SnapshotCount == 0 {
		return nil, fmt.Errorf("%s has no %s: %w", id, infoFile, fs.ErrNotExist)
	}
	s.readTrace(r)
	traceback, err := readRegular(s.fsys, path.Join(id, crashFile), maxTracebackSize)
	r.addProblem(crashFile, err)
	r.Traceback = strings.ToValidUTF8(string(traceback), "\uFFFD")
	r.Reported, r.ReportAttempts = s.reportState(id)
	r.repairTimes(started)

	r.observed, err = readJSON[observation](s.fsys, path.Join(id, observedFile))
	r.addProblem(observedFile, err)
	if !errors.Is(probeErr, fs.ErrNotExist) {
		r.observed.Alive = alive
		r.observed.ProbeError = ""
		if probeErr != nil {
			r.observed.Alive = true
			r.observed.ProbeError = probeErr.Error()
		}
		if !r.observed.Alive && r.observed.OOMKills == nil {
			r.observed.OOMKills = r.Cgroup.killsNow()
		}
	}
	r.Outcome, r.Evidence = decideOutcome(r)
	return r, nil
}

func (s *Store) readSnapshots(r *Run, add func([]Snapshot, Snapshot) []Snapshot) error {
	damaged := 0
	err := s.EachSnapshot(r.ID, 0, func(snapshot Snapshot) error {
		r.Snapshots = add(r.Snapshots, snapshot)
		r.SnapshotCount++
		if snapshot.DetailsErr == nil {
			return nil
		}
		damaged++
		if damaged <= maxProblems {
			r.addProblem(snapshot.Name+"."+detailsSuffix, snapshot.DetailsErr)
		}
		return nil
	})
	if damaged > maxProblems {
		r.addProblem("", fmt.Errorf("the .json files of %d more snapshots cannot be used", damaged-maxProblems))
	}
	return err
}

func (s *Store) readTrace(r *Run) {
	data, err := readRegular(s.fsys, path.Join(r.ID, traceFile), maxTraceSize+1)
	r.addProblem(traceFile, err)
	if len(data) > maxTraceSize {
		r.addProblem(traceFile, fmt.Errorf("only its first %d MiB is read", maxTraceSize>>20))
	}
	r.Trace, err = parseTrace(data)
	r.addProblem(traceFile, err)
}

// repairTimes replaces a time of run.json that is out of range, and names it. The
// rest of the file is kept: without it a run that ended cleanly would look killed.
func (r *Run) repairTimes(inID time.Time) {
	if r.Started.IsZero() {
		r.Started = inID
	} else if !validTime(r.Started) {
		r.addProblem(infoFile, fmt.Errorf(`"started" is not used: %w`, errTimeRange))
		r.Started = inID
	}
	if !r.Ended.IsZero() && !validTime(r.Ended) {
		r.addProblem(infoFile, fmt.Errorf(`"ended" is not used: %w`, errTimeRange))
		r.Ended = time.Time{} // LastSeen would otherwise return it.
		r.Ended = r.LastSeen()
	}
}

// addProblem records an error in reading one of the run's files. A missing file is no problem.
func (r *Run) addProblem(name string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Problems = append(r.Problems, problem(path.Join(r.ID, name), err))
	}
}

func problem(name string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{Path: name, Err: err}
}

// probe reports whether a process holds the run's lock. The error is
// fs.ErrNotExist if there is no lock to probe, as in a copy.
func (s *Store) probe(id string) (alive bool, err error) {
	if s.root == nil {
		return false, fs.ErrNotExist
	}
	name := path.Join(id, lockFile)
	if err = checkRegular(s.fsys, name); err != nil {
		return false, err
	}
	f, err := s.root.Open(name)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return filelock.HeldByOther(f)
}

// Open opens one of the store's own files. Any other path, and any link, is an error.
func (s *Store) Open(name string) (fs.File, error) {
	if !ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	if err := checkRegular(s.fsys, name); err != nil {
		return nil, err
	}
	return s.fsys.Open(name)
}

// readInfo gives the Format even with an error, since the file of a newer format may not fit Info.
func (s *Store) readInfo(id string) (Info, error) {
	name := path.Join(id, infoFile)
	info, err := readJSON[Info](s.fsys, name)
	if err != nil {
		version, _ := readJSON[struct{ Format int }](s.fsys, name)
		info.Format = version.Format
	}
	return info, err
}
