// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/rules/apply"
	"github.com/bulkhead-otel/bulkhead/internal/rules/explain"
)

// Batch is a batch of any signal.
type Batch = apply.Batch

// SignalOf returns the signal whose batches have type B.
func SignalOf[B Batch]() Signal {
	var batch B
	switch any(batch).(type) {
	case pmetric.Metrics:
		return Metrics
	case plog.Logs:
		return Logs
	case ptrace.Traces:
		return Traces
	}
	return Profiles
}

// NewApplier returns what a component gives its batches to. The table must have been compiled for the signal of B.
func NewApplier[B Batch](t *Table, telemetry apply.Telemetry) *apply.Applier[B] {
	return apply.NewApplier[B](t.actions, string(SignalOf[B]()), telemetry)
}

// NewPreview returns what `bulkhead filter explain` gives its batches to. It keeps at most maxValues distinct values for each pattern.
func NewPreview(t *Table, maxValues int) *explain.Preview {
	names := mapRules(t.rules, func(r *rule) string { return r.Name })
	return explain.NewPreview(t.actions, t.compiled.Conditions, names, maxValues)
}
