// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// No file is read beyond these sizes.
const (
	maxJSONSize      = 64 << 10
	maxTraceSize     = 1 << 20
	maxTracebackSize = 64 << 10
	maxProfileSize   = 256 << 20
)

// ErrNewerFormat is the error for a run that a later version wrote.
var ErrNewerFormat = errors.New("written by a newer version of the selfprofiler")

var errNotRegular = errors.New("not a regular file")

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

// RunIDs lists the runs' directories, newest first, without reading them.
func (s *Store) RunIDs() ([]string, error) {
	entries, err := fs.ReadDir(s.fsys, ".")
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, entry := range slices.Backward(entries) {
		if _, ok := parseRunID(entry.Name()); ok && entry.IsDir() {
			ids = append(ids, entry.Name())
		}
	}
	return ids, nil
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

// Run reads one run, but none of its profiles. The error is fs.ErrNotExist for
// a run that retention has deleted, or that is not yet in view.
func (s *Store) Run(id string) (*Run, error) {
	started, ok := parseRunID(id)
	if !ok {
		return nil, fmt.Errorf("%q is not the id of a run: %w", id, fs.ErrNotExist)
	}
	// The lock is taken before run.json appears, and the probe comes before the
	// reading, so a run that is found dead is read as it ended.
	_, infoErr := fs.Lstat(s.fsys, path.Join(id, infoFile))
	alive, probeErr := s.probe(id)
	files, err := s.list(id)
	if err != nil {
		return nil, err
	}
	if errors.Is(infoErr, fs.ErrNotExist) && len(files.snapshots) == 0 {
		return nil, fmt.Errorf("%s has no %s: %w", id, infoFile, fs.ErrNotExist)
	}

	r := &Run{}
	if r.Info, err = s.readInfo(id); r.Format > Format {
		return nil, fmt.Errorf("format %d: %w", r.Format, ErrNewerFormat)
	} else if err != nil {
		r.Problems = append(r.Problems, problem(path.Join(id, infoFile), err))
	}
	r.ID = id
	if r.Started.IsZero() {
		r.Started = started
	}
	_, r.Reported = files.others[reportedFile]
	s.readHistory(r, files)

	r.observed, err = readJSON[observation](s.fsys, path.Join(id, observedFile))
	r.note(observedFile, err)
	if !errors.Is(probeErr, fs.ErrNotExist) {
		r.observed.Alive, r.observed.Doubt = alive, ""
		if probeErr != nil {
			r.observed.Alive, r.observed.Doubt = true, probeErr.Error()
		}
		if !r.observed.Alive && r.observed.OOMKills == nil {
			r.observed.OOMKills = r.Cgroup.killsNow()
		}
	}
	r.Outcome, r.Evidence = judge(r)
	return r, nil
}

func (s *Store) readHistory(r *Run, files listing) {
	for _, stored := range files.snapshots {
		snapshot := stored.Snapshot
		if snapshot.Complete {
			name := snapshot.Name + "." + detailsSuffix
			details, err := readJSON[Details](s.fsys, path.Join(r.ID, name))
			snapshot.Details = details
			r.note(name, err)
		}
		if len(snapshot.Profiles) > 0 {
			r.Snapshots = append(r.Snapshots, snapshot)
		}
	}

	trace, err := readRegular(s.fsys, path.Join(r.ID, traceFile), maxTraceSize)
	r.note(traceFile, err)
	r.Trace, err = parseTrace(trace)
	r.note(traceFile, err)

	traceback, err := readRegular(s.fsys, path.Join(r.ID, crashFile), maxTracebackSize)
	r.note(crashFile, err)
	r.Traceback = strings.ToValidUTF8(string(traceback), "\uFFFD")
}

// note records a problem with a file that a run need not have.
func (r *Run) note(name string, err error) {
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
	return lockedByOther(f)
}

// listing is our files in a run's directory, as their names and sizes tell.
type listing struct {
	snapshots []storedSnapshot
	others    map[string]fs.FileInfo
}

type storedSnapshot struct {
	Snapshot
	// files holds the details file too.
	files []fs.FileInfo
}

func (s *Store) list(id string) (listing, error) {
	entries, err := fs.ReadDir(s.fsys, id)
	if err != nil {
		return listing{}, err
	}
	l := listing{others: map[string]fs.FileInfo{}}
	for _, entry := range entries {
		name := entry.Name()
		snapshot, kind, inSnapshot := parseSnapshotFile(name)
		ours := inSnapshot || name == lockFile || slices.Contains(fixedFiles, name) || strings.HasPrefix(name, tempPrefix)
		if !ours || !entry.Type().IsRegular() {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			continue // Deleted meanwhile.
		}
		if !inSnapshot {
			l.others[name] = info
			continue
		}
		// Entries are sorted, so the files of a snapshot are neighbours.
		if n := len(l.snapshots); n == 0 || l.snapshots[n-1].Name != snapshot.Name {
			l.snapshots = append(l.snapshots, storedSnapshot{Snapshot: snapshot})
		}
		stored := &l.snapshots[len(l.snapshots)-1]
		stored.files = append(stored.files, info)
		if kind == "" {
			stored.Complete = true
		} else {
			stored.Profiles = append(stored.Profiles, Profile{Kind: kind, Path: id + "/" + name, Size: info.Size()})
		}
	}
	slices.SortStableFunc(l.snapshots, func(a, b storedSnapshot) int { return cmp.Compare(a.Seq, b.Seq) })
	return l, nil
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

// Export passes a run's files to emit, so that FromFS reads the same run from
// them, outcome included. To leave snapshots out, remove them from run.Snapshots
// first. Files that have gone are skipped, and unreadable ones are returned as
// problems. The error is emit's.
func (s *Store) Export(run *Run, emit func(path string, data []byte) error) ([]Problem, error) {
	observed, err := json.Marshal(run.observed)
	if err != nil {
		return nil, err
	}
	if err = emit(path.Join(run.ID, observedFile), observed); err != nil {
		return nil, err
	}
	type file struct {
		path  string
		limit int64
	}
	files := []file{
		{path.Join(run.ID, infoFile), maxJSONSize},
		{path.Join(run.ID, traceFile), maxTraceSize},
		{path.Join(run.ID, crashFile), maxTracebackSize},
	}
	for i := range run.Snapshots {
		for _, p := range run.Snapshots[i].Profiles {
			files = append(files, file{p.Path, maxProfileSize})
		}
		files = append(files, file{path.Join(run.ID, run.Snapshots[i].Name+"."+detailsSuffix), maxJSONSize})
	}
	var problems []Problem
	for _, f := range files {
		data, err := readRegular(s.fsys, f.path, f.limit)
		if err == nil {
			if err = emit(f.path, data); err != nil {
				return problems, err
			}
		} else if !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, problem(f.path, err))
		}
	}
	return problems, nil
}

// readInfo gives the Format even with an error, as a newer one may not decode.
func (s *Store) readInfo(id string) (Info, error) {
	name := path.Join(id, infoFile)
	info, err := readJSON[Info](s.fsys, name)
	if err != nil {
		version, _ := readJSON[struct{ Format int }](s.fsys, name)
		info.Format = version.Format
	}
	return info, err
}

// readJSON returns all or nothing: half a sample would pass for a true one.
func readJSON[T any](fsys fs.FS, name string) (value T, err error) {
	data, err := readRegular(fsys, name, maxJSONSize)
	if err != nil {
		return value, err
	}
	var decoded T
	if err = json.Unmarshal(data, &decoded); err != nil {
		return value, err
	}
	return decoded, nil
}

// checkRegular keeps readers from links, and from a FIFO, whose opening blocks.
func checkRegular(fsys fs.FS, name string) error {
	info, err := fs.Lstat(fsys, name)
	if err == nil && !info.Mode().IsRegular() {
		return &fs.PathError{Op: "open", Path: name, Err: errNotRegular}
	}
	return err
}

// readRegular returns the first limit bytes of a file.
func readRegular(fsys fs.FS, name string, limit int64) ([]byte, error) {
	if err := checkRegular(fsys, name); err != nil {
		return nil, err
	}
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}
