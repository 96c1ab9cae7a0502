// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

// status logs a failure once, and reports it to every pipeline that uses the processor.
type status struct {
	logger *zap.Logger
	path   string

	mu    sync.Mutex
	hosts map[*user]component.Host
	// saveError comes and goes with the disk. panicError lasts until the next reload.
	saveError, panicError error
}

// setSaveError logs and reports when a failure to save begins and when it ends.
func (s *status) setSaveError(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A stall that begins or ends amid another failure is worth a line of its own.
	if (err == nil) == (s.saveError == nil) && errors.Is(err, errStalled) == errors.Is(s.saveError, errStalled) {
		return
	}
	s.saveError = err
	if err != nil {
		s.logger.Warn("Cannot save ring state. Classifying from memory, and trying again", zap.String("path", s.path), zap.Error(err))
	} else {
		s.logger.Info("Ring state is being saved again", zap.String("path", s.path))
	}
	for _, host := range s.hosts {
		s.report(host)
	}
}

func (s *status) setPanicError(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.panicError = err
	for _, host := range s.hosts {
		s.report(host)
	}
}

func (s *status) report(host component.Host) {
	if err := cmp.Or(s.panicError, s.saveError); err != nil {
		componentstatus.ReportStatus(host, componentstatus.NewRecoverableErrorEvent(err))
	} else {
		componentstatus.ReportStatus(host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// join adds a pipeline to those that are told the status.
func (s *status) join(u *user, host component.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts[u] = host
	if s.saveError != nil || s.panicError != nil {
		s.report(host)
	}
}

// leave returns how many pipelines remain.
func (s *status) leave(u *user) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hosts, u)
	return len(s.hosts)
}

// feature is a part of the processor that a panic turns off until the next reload.
// It is not tried again before, as the panic may have left its data half changed.
type feature struct {
	status *status
	// loss tells the operator what no longer works.
	loss string
	off  atomic.Bool
}

// stopOnPanic must be deferred.
func (f *feature) stopOnPanic() {
	cause := recover()
	if cause == nil || f.off.Swap(true) {
		return
	}
	err := fmt.Errorf("panic: %v", cause)
	f.status.logger.Error("Recovered from a panic, which is a bug. Until the next reload, "+f.loss, zap.Error(err), zap.Stack("stack"))
	f.status.setPanicError(err)
}
