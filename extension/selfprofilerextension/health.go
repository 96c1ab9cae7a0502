// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/metadata"
)

// operation is something that can fail, and is the label under which that is counted.
type operation string

const (
	opDirectory operation = "directory"
	opSnapshot  operation = "snapshot"
	opRetention operation = "retention"
	opHTTP      operation = "http"
	opStall     operation = "stall"
	opPanic     operation = "panic"
)

const cannotWrite = "Cannot write snapshots; the collector carries on, and this is tried again"

// Operations that fail for one cause share a message, and so one log line.
var failureMessages = map[operation]string{
	opDirectory: cannotWrite,
	opSnapshot:  cannotWrite,
	opRetention: "Cannot keep the snapshot directory within its bounds; this is tried again",
	opHTTP:      "Cannot serve the report over HTTP; the collector carries on, and this is tried again",
	opStall:     "The disk does not answer; the collector carries on, and the selfprofiler resumes when the disk does",
}

const panicMessage = "A part of the selfprofiler failed, which is a bug; the collector carries on"

const (
	// quietFor is the least time between two equal warnings, as on a disk that is nearly full.
	quietFor = 10 * time.Minute
	// stallAfter is how long work on the disk may take before it counts as stalled.
	stallAfter = 30 * time.Second
)

// fault is what failed. Only a stall and a panic have a job.
type fault struct {
	op  operation
	job job
}

// health turns each spell of failures into one log line and a recoverable status.
type health struct {
	logger    *zap.Logger
	telemetry *metadata.TelemetryBuilder

	mu sync.Mutex
	// host is nil before Start and after Shutdown, when the collector takes no status.
	host     component.Host
	failing  map[fault]error
	loggedAt map[string]time.Time
	warned   bool
}

func newHealth(logger *zap.Logger, telemetry *metadata.TelemetryBuilder) *health {
	return &health{logger: logger, telemetry: telemetry, failing: map[fault]error{}, loggedAt: map[string]time.Time{}}
}

func (h *health) reportTo(host component.Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.host = host
}

// record takes the result of each attempt.
func (h *health) record(op operation, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.set(fault{op: op}, err)
}

// expectAnswer records a stall of the job unless the function that it returns is called within stallAfter.
func (h *health) expectAnswer(name job) (answered func()) {
	over, stalled := false, false // Guarded by h.mu.
	timer := time.AfterFunc(stallAfter, func() {
		defer h.survive(name)
		h.mu.Lock()
		defer h.mu.Unlock()
		if !over {
			stalled = true
			h.set(fault{opStall, name}, fmt.Errorf("%s: unfinished after %v", name, stallAfter))
		}
	})
	return func() {
		if timer.Stop() {
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		over = true
		if stalled {
			h.set(fault{opStall, name}, nil)
		}
	}
}

// survive is deferred in each goroutine and callback, so that a panic does not end the collector.
func (h *health) survive(name job) {
	if cause := recover(); cause != nil {
		h.panicked(name, cause)
	}
}

// panicked logs a job's first panic, with the stack. Its status stays until the next reload.
func (h *health) panicked(name job, cause any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := fault{opPanic, name}
	if h.failing[f] == nil {
		h.logPanic(name, cause)
	}
	h.set(f, fmt.Errorf("%s: panic: %v", name, cause))
}

func (h *health) logPanic(name job, cause any) {
	h.logger.Error(panicMessage, zap.String("part", string(name)), zap.Any("panic", cause), zap.Stack("stack"))
}

// set needs h.mu.
func (h *health) set(f fault, err error) {
	if err != nil {
		h.telemetry.SelfprofilerErrors.Add(context.Background(), 1, labels("operation", string(f.op)))
	}
	wasFailing := h.failing[f] != nil
	if wasFailing == (err != nil) {
		return
	}
	if err == nil {
		delete(h.failing, f)
	} else {
		h.failing[f] = err
		h.warn(failureMessages[f.op], err)
	}
	if h.host == nil {
		return
	}
	if len(h.failing) > 0 {
		all := errors.Join(slices.Collect(maps.Values(h.failing))...)
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(all))
		return
	}
	componentstatus.ReportStatus(h.host, componentstatus.NewEvent(componentstatus.StatusOK))
	if h.warned {
		h.warned = false
		h.logger.Info("The selfprofiler works again")
	}
}

// warn needs h.mu. It does nothing for an operation without a message.
func (h *health) warn(message string, err error) {
	at, logged := h.loggedAt[message]
	if message == "" || logged && time.Since(at) < quietFor {
		return
	}
	h.loggedAt[message] = time.Now()
	h.warned = true
	h.logger.Warn(message, zap.Error(err))
}

// failed reports whether the last snapshot or the last pruning did.
func (h *health) failed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failing[fault{op: opSnapshot}] != nil || h.failing[fault{op: opRetention}] != nil
}
