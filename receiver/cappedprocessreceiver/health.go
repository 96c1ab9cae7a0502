// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// health logs each problem once, and keeps the status of the component. It is not safe for concurrent use.
type health struct {
	logger *zap.Logger
	host   component.Host

	logged    map[string]bool // by message; the messages are constants, so this stays small
	failing   bool            // the status is a recoverable error
	lastError string          // the text of the last error that isNew has seen since a scrape succeeded
}

func newHealth(logger *zap.Logger) *health {
	return &health{logger: logger, logged: map[string]bool{}}
}

// logOnce logs a message the first time that it is given.
func (h *health) logOnce(level zapcore.Level, message string, fields ...zap.Field) {
	if !h.logged[message] {
		h.logged[message] = true
		h.logger.Log(level, message+". This is logged once, and counted in the collector's telemetry", fields...)
	}
}

// isNew tells whether a scrape failed with another error than the scrape before it.
func (h *health) isNew(err error) bool {
	if err.Error() == h.lastError {
		return false
	}
	h.lastError = err.Error()
	return true
}

// fail sets the status to a recoverable error, unless it is one already.
func (h *health) fail(err error) {
	if !h.failing {
		h.failing = true
		componentstatus.ReportStatus(h.host, componentstatus.NewRecoverableErrorEvent(err))
	}
}

// succeed is called after each scrape that worked.
func (h *health) succeed() {
	if h.lastError != "" {
		h.lastError = ""
		h.logger.Info("Processes can be read again")
	}
	if h.failing {
		h.failing = false
		componentstatus.ReportStatus(h.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}
