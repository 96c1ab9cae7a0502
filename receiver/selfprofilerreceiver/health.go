// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

// stallAfter is how long work on the disk may take before the log says so.
const stallAfter = 5 * time.Second

// operation is something that can fail and recover.
type operation int

const (
	opForward operation = iota
	opCheckpoint
	opDisk
	operationCount
)

var messages = [operationCount]struct{ failed, recovered string }{
	opForward:    {"Snapshots cannot be forwarded. They stay on disk, and will be tried again.", "Snapshots are being forwarded again."},
	opCheckpoint: {"The checkpoint cannot be saved, so a restart will send snapshots again.", "The checkpoint is being saved again."},
	opDisk:       {"The disk is slow or stalled. Forwarding waits for it, and the collector carries on.", "The disk answers again."},
}

// health turns each spell of failures into one log line and a recoverable status.
type health struct {
	logger *zap.Logger
	host   component.Host
	stall  *time.Timer

	mu      sync.Mutex
	failing [operationCount]error
	closed  bool
}

// record takes the result of each attempt.
func (h *health) record(op operation, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed || (h.failing[op] != nil) == (err != nil) {
		return
	}
	h.failing[op] = err
	if err != nil {
		h.logger.Warn(messages[op].failed, zap.Error(err))
	} else {
		h.logger.Info(messages[op].recovered)
	}
	if all := errors.Join(h.failing[:]...); all != nil {
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(all))
	} else {
		componentstatus.ReportStatus(h.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// enterDisk begins work that waits only for the disk. Such a wait cannot be interrupted, but it can be reported.
func (h *health) enterDisk() {
	h.stall = time.AfterFunc(stallAfter, func() {
		h.record(opDisk, fmt.Errorf("reading the directory or writing the checkpoint has taken over %s", stallAfter))
	})
}

func (h *health) leaveDisk() {
	h.stall.Stop()
	h.record(opDisk, nil)
}

// panicked must be called while the panic's stack is still there, from a deferred function.
func (h *health) panicked(err error) {
	h.logger.Error("The selfprofiler receiver has stopped until the next reload or restart. Snapshots stay on disk, and the collector carries on.", zap.Error(err), zap.Stack("stack"))
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(err))
	}
	h.closed = true
}

// close ends the reports, as a receiver that is shutting down has no status to change.
func (h *health) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
}
