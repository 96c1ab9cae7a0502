// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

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

// outputs holds the batch of each output. One that has no item yet is the zero value.
type outputs[B Batch] []B

func (o outputs[B]) get(output int, newBatch func() B) B {
	var none B
	if o[output] == none {
		o[output] = newBatch()
	}
	return o[output]
}

// walkerFor returns the function that takes w through a batch of type B, and moves its items to out.
func walkerFor[B Batch](w *walk, out outputs[B]) func(B) {
	var walker any
	switch out := any(out).(type) {
	case outputs[pmetric.Metrics]:
		walker = metricsWalker(w, out)
	case outputs[plog.Logs]:
		walker = logsWalker(w, out)
	case outputs[ptrace.Traces]:
		walker = tracesWalker(w, out)
	case outputs[pprofile.Profiles]:
		walker = profilesWalker(w, out)
	}
	return walker.(func(B))
}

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
