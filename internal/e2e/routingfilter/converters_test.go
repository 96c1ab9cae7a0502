// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

// The oracle of the unit tests has only the standard converters. These are the ones that filter adds.
func TestConvertersOfTheFilterProcessorAnswerAlike(t *testing.T) {
	for _, condition := range []string{
		`metric.name != "" and HasAttrKeyOnDatapoint("direction")`,
		`metric.name != "" and HasAttrOnDatapoint("state", "user")`,
		`HasAttrOnDatapoint("state", "wait") or metric.name == "process.threads"`, // only the first point with the key counts
		`resource.attributes["ring"] == 1 and not HasAttrOnDatapoint(key = "type", expected_val = "major")`,
	} {
		c := []string{condition}
		assert.Positive(t, metrics.race(t, ringWorkload(12), 1, metrics.ours(t, c), metrics.flat(t, c)), condition)
	}

	td := spanWorkload()
	td.ResourceSpans().At(0).ScopeSpans().At(0).Spans().At(0).SetParentSpanID(pcommon.SpanID{1})
	c := []string{`span.name != "" and IsRootSpan()`}
	assert.Positive(t, traces.race(t, td, 1, traces.ours(t, c), traces.flat(t, c)))
}
