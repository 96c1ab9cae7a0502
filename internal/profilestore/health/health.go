// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package health turns a run of failures into one log line and one recoverable
// component status, for the selfprofiler extension and its receiver.
//
// It is the only package of this module that imports the Collector, so the others must not import it.
package health

import (
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

// Fault is something that can fail and recover. Equal values are the same fault.
type Fault struct {
	// Name tells apart the faults that have the same messages.
	Name string
	// Warning is logged when the fault begins. If it is empty, only the status changes.
	Warning string
	// Recovery is logged after a Warning, once no fault with the same Recovery is left.
	Recovery string
}

// Tracker holds the faults of one component. The status is a recoverable
// error while there is any, and OK otherwise. It is safe for concurrent use.
type Tracker struct {
	logger   *zap.Logger
	quietFor time.Duration

	mu     sync.Mutex
	host   component.Host
	closed bool
	active []failure
	// warnedAt holds the time at which each Warning was last logged.
	warnedAt map[string]time.Time
	// recoveryDue holds each Recovery whose Warning was logged.
	recoveryDue map[string]bool
}

type failure struct {
	Fault
	err error
}

// NewTracker returns a tracker that logs the same Warning at most once in quietFor.
func NewTracker(logger *zap.Logger, quietFor time.Duration) *Tracker {
	return &Tracker{logger: logger, quietFor: quietFor, warnedAt: map[string]time.Time{}, recoveryDue: map[string]bool{}}
}

// ReportTo sets the host that takes the status. While it is nil, only warnings are logged.
func (t *Tracker) ReportTo(host component.Host) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.host = host
}

// Close makes the tracker ignore all later results.
func (t *Tracker) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
}

// Active reports whether the last result for the fault was an error.
func (t *Tracker) Active(f Fault) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.index(f) >= 0
}

// Record takes the result of an attempt, which is nil for a success. It logs and
// reports only if the fault begins or ends with this result, and says whether it did.
func (t *Tracker) Record(f Fault, err error) (changed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.index(f)
	wasActive := i >= 0
	if t.closed || wasActive == (err != nil) {
		return false
	}
	if err != nil {
		t.active = append(t.active, failure{f, err})
		t.logWarning(f, err)
	} else {
		t.active = slices.Delete(t.active, i, i+1)
		t.logRecovery(f)
	}
	t.reportStatus()
	return true
}

func (t *Tracker) index(f Fault) int {
	return slices.IndexFunc(t.active, func(other failure) bool { return other.Fault == f })
}

func (t *Tracker) logWarning(f Fault, err error) {
	at, warned := t.warnedAt[f.Warning]
	if f.Warning == "" || warned && time.Since(at) < t.quietFor {
		return
	}
	t.warnedAt[f.Warning] = time.Now()
	t.recoveryDue[f.Recovery] = true
	t.logger.Warn(f.Warning, zap.Error(err))
}

func (t *Tracker) logRecovery(f Fault) {
	othersLeft := slices.ContainsFunc(t.active, func(other failure) bool { return other.Recovery == f.Recovery })
	if t.host == nil || othersLeft || !t.recoveryDue[f.Recovery] {
		return
	}
	delete(t.recoveryDue, f.Recovery)
	t.logger.Info(f.Recovery)
}

func (t *Tracker) reportStatus() {
	if t.host == nil {
		return
	}
	var errs []error
	for _, f := range t.active {
		errs = append(errs, f.err)
	}
	if len(errs) > 0 {
		componentstatus.ReportStatus(t.host, componentstatus.NewRecoverableErrorEvent(errors.Join(errs...)))
	} else {
		componentstatus.ReportStatus(t.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// WatchForStall watches work that cannot be interrupted, such as a call to the disk.
// It calls stalled if done is not called within limit. In that case alone, done calls resumed.
func WatchForStall(limit time.Duration, stalled, resumed func()) (done func()) {
	reported := make(chan struct{})
	timer := time.AfterFunc(limit, func() {
		defer close(reported)
		stalled()
	})
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			<-reported
			resumed()
		}
	})
}
