// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import "go.opentelemetry.io/collector/pdata/pmetric"

// readAheadMetrics is about how many metrics are read at a time.
const readAheadMetrics = 128

// A readAhead brings the next few resources of a batch of metrics into the CPU's cache.
//
// A batch is a web of small objects, and the walk would spend most of its time waiting for each in turn.
// A loop that does nothing but read them lets the CPU fetch many at once. BenchmarkFilter/rings and
// BenchmarkFilter/large pay for this; see docs/figures/routingfilter.md. Logs and spans gain nothing from it.
type readAhead struct {
	resources pmetric.ResourceMetricsSlice
	walked    int // how many resources the walk has begun
	read      int // how many have been read
	// sink means nothing. The reads add to it, so that the compiler does not remove them.
	sink int
}

// advance is called as the walk begins each resource. It reads only from that one on,
// because RemoveIf may have moved or cleared those before it.
func (r *readAhead) advance() {
	if r.walked == r.read {
		r.readMore()
	}
	r.walked++
}

func (r *readAhead) readMore() {
	end := r.read
	sink := 0
	for room := readAheadMetrics; room > 0 && end < r.resources.Len(); end++ {
		scopes := r.resources.At(end).ScopeMetrics()
		room--
		for j := 0; room > 0 && j < scopes.Len(); j++ {
			metrics := scopes.At(j).Metrics()
			for k := range min(metrics.Len(), readAheadMetrics) {
				m := metrics.At(k)
				if sum := m.Sum(); sum != (pmetric.Sum{}) {
					sink += sum.DataPoints().Len()
				} else if gauge := m.Gauge(); gauge != (pmetric.Gauge{}) {
					sink += gauge.DataPoints().Len()
				}
				sink += len(m.Name())
			}
			room -= metrics.Len()
		}
	}
	for i := r.read; i < end; i++ {
		// Looking for a key that is not there reads all of the attributes.
		if _, ok := r.resources.At(i).Resource().Attributes().Get(""); ok {
			sink++
		}
	}
	r.read = end
	r.sink = sink
}
