// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/metadata"
)

// operation is something that can fail and recover.
type operation string

const (
	opDirectory operation = "directory"
	opSnapshot  operation = "snapshot"
	opRetention operation = "retention"
	opHTTP      operation = "http"
)

const cannotWrite = "Cannot write snapshots; the collector carries on, and this is tried again"

// Operations that fail for one cause share a message, and so one log line.
var failureMessages = map[operation]string{
	opDirectory: cannotWrite,
	opSnapshot:  cannotWrite,
	opRetention: "Cannot keep the snapshot directory within its bounds; this is tried again",
	opHTTP:      "Cannot serve the report over HTTP; the collector carries on, and this is tried again",
}

// quietFor is the least time between two equal warnings, as on a disk that is nearly full.
const quietFor = 10 * time.Minute

// health turns each spell of failures into one log line and a recoverable status.
type health struct {
	logger    *zap.Logger
	host      component.Host
	telemetry *metadata.TelemetryBuilder

	mu       sync.Mutex
	failing  map[operation]error
	loggedAt map[string]time.Time
	warned   bool
}

func newHealth(logger *zap.Logger, host component.Host, telemetry *metadata.TelemetryBuilder) *health {
	return &health{logger: logger, host: host, telemetry: telemetry, failing: map[operation]error{}, loggedAt: map[string]time.Time{}}
}

// record takes the result of each attempt.
func (h *health) record(op operation, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasFailing := h.failing[op] != nil
	if err != nil {
		h.telemetry.SelfprofilerErrors.Add(context.Background(), 1, labels("operation", string(op)))
	}
	if wasFailing == (err != nil) {
		return
	}
	h.failing[op] = err

	message := failureMessages[op]
	if at, logged := h.loggedAt[message]; err != nil && (!logged || time.Since(at) >= quietFor) {
		h.loggedAt[message], h.warned = time.Now(), true
		h.logger.Warn(message, zap.Error(err))
	}
	if all := errors.Join(h.failing[opDirectory], h.failing[opSnapshot], h.failing[opRetention], h.failing[opHTTP]); all != nil {
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(all))
		return
	}
	componentstatus.ReportStatus(h.host, componentstatus.NewEvent(componentstatus.StatusOK))
	if h.warned {
		h.warned = false
		h.logger.Info("The selfprofiler works again")
	}
}

// failed reports whether the last snapshot or the last pruning did.
func (h *health) failed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failing[opSnapshot] != nil || h.failing[opRetention] != nil
}
