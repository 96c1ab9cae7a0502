// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package health logs a fault once, however often it recurs, and reports it as the component's status.
package health

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
)

// A Tracker holds the faults of one component. Its status is a recoverable error while any
// of them is active, and OK otherwise. The zero value is ready for use, by many goroutines.
type Tracker struct {
	mu     sync.Mutex
	hosts  []*component.Host
	faults []*Fault
}

// Join reports the status to host from now on, until leave is called. A component that serves
// several pipelines joins once for each. A fault that is already active is reported at once.
func (t *Tracker) Join(host component.Host) (leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Entries are told apart by address, because hosts may be equal or not comparable.
	entry := &host
	t.hosts = append(t.hosts, entry)
	if err := t.firstError(); err != nil {
		report(host, err)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.hosts = slices.DeleteFunc(t.hosts, func(h *component.Host) bool { return h == entry })
	}
}

// NewFault adds something that can go wrong. When several faults are active,
// the status shows the one that was added first.
func (t *Tracker) NewFault() *Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := &Fault{tracker: t}
	t.faults = append(t.faults, f)
	return f
}

func (t *Tracker) firstError() error {
	for _, f := range t.faults {
		if f.active.Load() {
			return f.err
		}
	}
	return nil
}

func (t *Tracker) reportToAll() {
	err := t.firstError()
	for _, host := range t.hosts {
		report(*host, err)
	}
}

func report(host component.Host, err error) {
	if err != nil {
		componentstatus.ReportStatus(host, componentstatus.NewRecoverableErrorEvent(err))
	} else {
		componentstatus.ReportStatus(host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// A Fault is one thing that can go wrong and right again, such as saving a file.
// Its log functions run under the tracker's lock, so that lines and statuses keep one order.
type Fault struct {
	tracker *Tracker
	// active is atomic so that a healthy component can call End for each batch without taking the lock.
	active atomic.Bool

	kind       string
	err        error
	lastFailed time.Time
}

// Fail records an occurrence. It calls log and reports err only if the fault was not active,
// or was active as another kind: a disk that was full and now stalls is worth a new line.
func (f *Fault) Fail(kind string, err error, log func()) {
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	f.lastFailed = time.Now()
	if f.active.Load() && f.kind == kind {
		return
	}
	f.kind = kind
	f.err = err
	f.active.Store(true)
	log()
	f.tracker.reportToAll()
}

// End ends an active fault that has not occurred for at least the quiet time.
// It then calls log, which may be nil, and reports the new status.
func (f *Fault) End(quiet time.Duration, log func()) {
	if !f.active.Load() {
		return
	}
	f.tracker.mu.Lock()
	defer f.tracker.mu.Unlock()
	if !f.active.Load() || time.Since(f.lastFailed) < quiet {
		return
	}
	f.active.Store(false)
	if log != nil {
		log()
	}
	f.tracker.reportToAll()
}
