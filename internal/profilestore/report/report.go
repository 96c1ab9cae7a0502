// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package report says why a run ended and which component held the memory, as
// text, JSON, log fields or a page.
//
// Every string in a Report is free of control characters, whatever the store holds.
package report

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Report covers several runs. Its JSON form is a stable interface.
type Report struct {
	// Runs are in order, newest first.
	Runs []Run `json:"runs"`
	// Problems are what could not be read, outside those runs.
	Problems []Problem `json:"problems"`
}

// Run is the post-mortem of one run, or its state so far.
type Run struct {
	ID      string               `json:"id"`
	Outcome profilestore.Outcome `json:"outcome"`
	// Verdict puts Outcome in words, and Cause says where the memory went.
	Verdict string `json:"verdict"`
	Cause   string `json:"cause"`

	Service     string    `json:"service"`
	Host        string    `json:"host"`
	Started     time.Time `json:"started"`
	LastSeen    time.Time `json:"last_seen"`
	PeakBytes   int64     `json:"peak_bytes"`
	LimitBytes  int64     `json:"limit_bytes"`
	LimitSource string    `json:"limit_source"`

	// Suspects are in order, largest growth first.
	Suspects []Suspect `json:"suspects"`
	Memory   []Part    `json:"memory"`
	Evidence []string  `json:"evidence"`
	// Unknowns are what the evidence cannot show.
	Unknowns  []string  `json:"unknowns"`
	Advice    []Advice  `json:"advice"`
	Commands  []Command `json:"commands"`
	Traceback string    `json:"traceback,omitempty"`
	Problems  []Problem `json:"problems"`

	stored *profilestore.Run
	// troubled says that Cause names a fault.
	troubled bool
}

// Suspect is a component whose share of the heap grew.
type Suspect struct {
	// Component is the Go package, and Title the name in a config.
	Component string `json:"component"`
	Title     string `json:"title"`
	// Function is the first of Functions.
	Function    string     `json:"function"`
	GrowthBytes int64      `json:"growth_bytes"`
	InUseBytes  int64      `json:"in_use_bytes"`
	Functions   []Function `json:"functions"`
	// HeldDownstream says that most of the growth is telemetry that this
	// component passed on, and that another still holds.
	HeldDownstream bool `json:"held_downstream"`
}

// Function is one function's part of a Suspect.
type Function struct {
	Name        string `json:"name"`
	GrowthBytes int64  `json:"growth_bytes"`
}

// Problem is a file that could not be used.
type Problem struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// NewProblem names a file and what is wrong with it.
func NewProblem(path string, err error) Problem {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Problem{Plain(path), Plain(err.Error())}
}

func (p Problem) String() string { return p.Path + ": " + p.Error }

// ErrNoSuchRun is the error of Find for an id that names no run, or several.
var ErrNoSuchRun = errors.New("no such run")

// Find lists the runs' ids, newest first. If id is not empty it lists the one
// run whose id ends that way.
func Find(store *profilestore.Store, id string) ([]string, error) {
	ids, err := store.RunIDs()
	if err != nil || id == "" {
		return ids, err
	}
	ids = slices.DeleteFunc(ids, func(candidate string) bool { return !strings.HasSuffix(candidate, id) })
	if len(ids) != 1 {
		return nil, fmt.Errorf("%w: the ids of %d runs end in %q", ErrNoSuchRun, len(ids), id)
	}
	return ids, nil
}

// Build analyses the runs one at a time. It fails only if ctx ends.
func Build(ctx context.Context, store *profilestore.Store, ids []string, at Location) (*Report, error) {
	r := &Report{Runs: []Run{}, Problems: []Problem{}}
	for _, id := range ids {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if run, err := store.Run(id); err == nil {
			r.Runs = append(r.Runs, Analyze(store, run, at))
		} else if !errors.Is(err, fs.ErrNotExist) {
			r.Problems = append(r.Problems, NewProblem(id, err))
		}
	}
	return r, nil
}

// featured splits off the run that a reader most likely came for: the latest
// to die within a day of the newest run, or else the newest.
func (r *Report) featured() (*Run, []Run) {
	if len(r.Runs) == 0 {
		return nil, nil
	}
	i := max(0, slices.IndexFunc(r.Runs, func(run Run) bool {
		return run.Outcome.Died() && r.Runs[0].LastSeen.Sub(run.LastSeen) < 24*time.Hour
	}))
	return &r.Runs[i], slices.Delete(slices.Clone(r.Runs), i, i+1)
}
