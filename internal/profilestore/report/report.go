// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package report says why a run ended and which component allocated the memory, as
// text, JSON, log fields or a page.
//
// Every string in a Report is free of control characters, whatever the store holds.
package report

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// Report covers several runs. Its JSON form is a stable interface.
type Report struct {
	// Runs are in order, newest first.
	Runs []Run `json:"runs"`
	// Problems are what could not be read, outside those runs.
	Problems []Problem `json:"problems"`
	// Status is that of the whole store, whichever runs the report covers.
	Status Status `json:"-"`

	// leftOutDeath is the run that Status names, if a Limit kept it out of Runs.
	leftOutDeath *Run
}

// Run is the post-mortem of one run, or its state so far.
type Run struct {
	// ID and Outcome are empty for profiles that belong to no run.
	ID      string               `json:"id"`
	Outcome profilestore.Outcome `json:"outcome,omitempty"`
	// Verdict puts Outcome in words, and Cause says where the memory went.
	Verdict string `json:"verdict"`
	Cause   string `json:"cause"`

	Service     string    `json:"service"`
	Host        string    `json:"host"`
	Started     time.Time `json:"started,omitzero"`
	LastSeen    time.Time `json:"last_seen,omitzero"`
	PeakBytes   int64     `json:"peak_bytes"`
	LimitBytes  int64     `json:"limit_bytes"`
	LimitSource string    `json:"limit_source"`

	// Suspects are in order, largest growth first.
	Suspects []Suspect `json:"suspects"`
	Memory   []Part    `json:"memory"`
	// CPU is where the processor time went, largest share first. It is empty without a CPU profile.
	CPU []CPUShare `json:"cpu"`
	// ConfigChanges are in order, oldest first.
	ConfigChanges []ConfigChange `json:"config_changes"`
	// Findings are the faults that Cause and Advice rest on, largest first. A healthy run has none.
	Findings []finding.Finding `json:"-"`
	// Profiles are the files that the suspects and the CPU shares come from.
	Profiles ProfilePaths `json:"-"`

	Evidence []string `json:"evidence"`
	// Unknowns are what the evidence cannot show.
	Unknowns  []string  `json:"unknowns"`
	Advice    []Advice  `json:"advice"`
	Commands  []Command `json:"commands"`
	Traceback string    `json:"traceback,omitempty"`
	Problems  []Problem `json:"problems"`

	// samples are what the charts need of the stored run.
	samples []profilestore.Sample
	// source opens the paths in Profiles.
	source decode.Source
	// life saves the report's Status from reading the run again.
	life life
	// hasFault says that Cause names a fault.
	hasFault bool
}

// Suspect is a component whose share of the heap grew.
type Suspect struct {
	// Component is the Go package, and Title the name in a config.
	Component string `json:"component"`
	Title     string `json:"title"`
	// Instance is the id in the config of the component that allocated the memory, if the evidence singles one
	// out. If HeldDownstream, that is the holder's id. Otherwise Candidates are the ids that it may be.
	Instance   string   `json:"instance,omitempty"`
	Candidates []string `json:"candidates,omitempty"`
	// Share is its part of the growth of all suspects, from 0 to 1.
	Share float64 `json:"share"`
	// Blamed says that its growth is a fault, and not what any collector does as it warms up.
	Blamed bool `json:"blamed"`
	// Function is the first of Functions.
	Function    string     `json:"function"`
	GrowthBytes int64      `json:"growth_bytes"`
	InUseBytes  int64      `json:"in_use_bytes"`
	Functions   []Function `json:"functions"`
	// HeldDownstream says that most of the growth is telemetry that this
	// component passed on, and that another still holds.
	HeldDownstream bool `json:"held_downstream"`

	component suspect.Component
}

// Function is one function's part of a Suspect.
type Function struct {
	Name        string `json:"name"`
	GrowthBytes int64  `json:"growth_bytes"`
}

// CPUShare is one component's part of a CPU profile.
type CPUShare struct {
	// Component, Title, Instance and Candidates are as in a Suspect. Go's garbage collector is the component "gc".
	Component  string   `json:"component"`
	Title      string   `json:"title"`
	Instance   string   `json:"instance,omitempty"`
	Candidates []string `json:"candidates,omitempty"`
	// Share is its part of the profile's CPU time, from 0 to 1.
	Share float64 `json:"share"`
	// Function is the component's own under which most of that time was spent.
	Function string `json:"function"`
	// Library is the package of Go's own library, such as "regexp", that took over half of that time, if one did.
	Library string `json:"library,omitempty"`

	component suspect.Component
}

// ConfigChange is one key that a reload or a restart changed.
type ConfigChange struct {
	At  time.Time `json:"at"`
	Key string    `json:"key"`
	// Reload counts the run's reloads from 1. It is 0 for a change against the previous run.
	Reload int `json:"reload"`
	// Change is "added", "removed" or "changed".
	Change string `json:"change"`
	// From and To are empty if the key was not set, or if its value is not stored.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// ProfilePaths are relative to the store. Each is empty if the report has no such profile.
type ProfilePaths struct {
	HeapBase, Heap string
	CPU            string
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
	return Problem{text.Printable(path), text.Printable(err.Error())}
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

// Limit bounds a report, and with it the memory to build and to write one.
type Limit struct {
	Runs int
	// Bytes bounds the size of the runs as JSON. The report ends with the run that passes it.
	Bytes int
	// Hint tells the reader how to see a run that was left out.
	Hint string
}

// Build is Limit.Build with a limit far above the size of a real store.
func Build(ctx context.Context, store *profilestore.Store, ids []string, at Location) (*Report, error) {
	return Limit{Runs: 1000, Bytes: 16 << 20, Hint: "--run ID shows one"}.Build(ctx, store, ids, at)
}

// Build analyses the runs one at a time, and names those that it leaves out. It fails only if ctx ends.
func (l Limit) Build(ctx context.Context, store *profilestore.Store, ids []string, at Location) (*Report, error) {
	r := &Report{Runs: []Run{}, Problems: []Problem{}}
	size := 0
	for i, id := range ids {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if i >= l.Runs || size >= l.Bytes {
			r.Problems = append(r.Problems, NewProblem(id, fmt.Errorf("this and older runs, %d in all, are left out; %s", len(ids)-i, l.Hint)))
			break
		}
		run, runSize, err := analyzeStored(store, id, at)
		if err == nil {
			r.Runs = append(r.Runs, run)
			size += runSize
		} else if !errors.Is(err, fs.ErrNotExist) {
			r.Problems = append(r.Problems, NewProblem(id, err))
		}
	}
	r.readStatus(ctx, store, ids, at)
	return r, nil
}

// analyzeStored also gives the run's size as JSON. A run that cannot be written
// as JSON fails here, so that it does not later fail the whole report.
func analyzeStored(store *profilestore.Store, id string, at Location) (run Run, size int, err error) {
	stored, err := store.Summary(id)
	if err != nil {
		return Run{}, 0, err
	}
	run = Analyze(store, stored, at)
	run.life = lifeOf(stored)
	encoded, err := json.Marshal(run)
	return run, len(encoded), err
}
