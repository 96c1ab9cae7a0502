// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// A batch is a web of small objects, and the walk spends most of its time waiting for each in turn.
// A loop that does nothing but read them lets the CPU fetch many at once. What it returns
// means nothing, and goes to walk.touch so that the compiler keeps the reads.
//
// BenchmarkFilter/rings and /logs set the distances. Spans gain nothing from it.
const (
	metricsAhead = 128
	recordsAhead = 64
)

// readResourcesAhead reads the attributes and metrics of a few resources, and returns the index after them.
func readResourcesAhead(resources pmetric.ResourceMetricsSlice, from int) (to, touch int) {
	for room := metricsAhead; room > 0 && from+to < resources.Len(); to++ {
		scopes := resources.At(from + to).ScopeMetrics()
		room--
		for j := 0; room > 0 && j < scopes.Len(); j++ {
			metrics := scopes.At(j).Metrics()
			for k := range min(metrics.Len(), metricsAhead) {
				m := metrics.At(k)
				if sum := m.Sum(); sum != (pmetric.Sum{}) {
					touch += sum.DataPoints().Len()
				} else if gauge := m.Gauge(); gauge != (pmetric.Gauge{}) {
					touch += gauge.DataPoints().Len()
				}
				touch += len(m.Name())
			}
			room -= metrics.Len()
		}
	}
	for i := range to {
		if _, ok := resources.At(from + i).Resource().Attributes().Get(""); ok {
			touch++
		}
	}
	return from + to, touch
}

func readRecordsAhead(records plog.LogRecordSlice, from int) (touch int) {
	for i := from; i < min(from+recordsAhead, records.Len()); i++ {
		r := records.At(i)
		touch += int(r.SeverityNumber()) + r.Attributes().Len() + len(r.Body().Str())
	}
	return touch
}
