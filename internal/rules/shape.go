// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Batch is a batch of any signal.
type Batch interface {
	pmetric.Metrics | plog.Logs | ptrace.Traces | pprofile.Profiles
}

// A shape is all that the engine knows about one signal.
type shape[B Batch] struct {
	signal   Signal
	newBatch func() B
	// stack builds the signal's tiers on w; see batchOf.
	stack func(w *walk, output func(int) B) func(B)
	// finish, if set, completes the parts of a batch.
	finish func(incoming B, result Result[B])
}

func shapeOf[B Batch]() *shape[B] {
	var s any
	switch any(*new(B)).(type) {
	case pmetric.Metrics:
		s = &metricsShape
	case plog.Logs:
		s = &logsShape
	case ptrace.Traces:
		s = &tracesShape
	case pprofile.Profiles:
		s = &profilesShape
	}
	return s.(*shape[B])
}

// SignalOf returns the signal whose batches have type B.
func SignalOf[B Batch]() Signal { return shapeOf[B]().signal }

type hasSchema interface {
	SchemaUrl() string
	SetSchemaUrl(string)
}

func copyResource[E interface {
	hasSchema
	Resource() pcommon.Resource
}](from, to E) {
	from.Resource().CopyTo(to.Resource())
	to.SetSchemaUrl(from.SchemaUrl())
}

func copyScope[E interface {
	hasSchema
	Scope() pcommon.InstrumentationScope
}](from, to E) {
	from.Scope().CopyTo(to.Scope())
	to.SetSchemaUrl(from.SchemaUrl())
}
