// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/rules/health"
)

// features holds the parts of the processor that a panic can turn off, each by itself.
type features struct {
	classifying, saving, reporting feature
}

func newFeatures(logger *zap.Logger, panics *health.Fault) *features {
	return &features{
		classifying: feature{logger: logger, panics: panics, loss: "metrics pass without a ring, and ring state is not saved"},
		saving:      feature{logger: logger, panics: panics, loss: "ring state is not saved"},
		reporting:   feature{logger: logger, panics: panics, loss: "the processor's telemetry is missing"},
	}
}

// feature is a part of the processor that a panic turns off until the next reload.
// It is not tried again before, as the panic may have left its data half changed.
type feature struct {
	logger *zap.Logger
	panics *health.Fault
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
	f.panics.Fail(f.loss, err, func() {
		f.logger.Error("Recovered from a panic, which is a bug. Until the next reload, "+f.loss, zap.Error(err), zap.Stack("stack"))
	})
}
