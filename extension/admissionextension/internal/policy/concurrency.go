// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "time"

const (
	// targetTime is how long the processing of a request should take while the cores are the bottleneck.
	targetTime = time.Second
	// cpuLimitFor is how long the limit outlasts the last request that took longer.
	cpuLimitFor = time.Minute
)

// adaptConcurrency learns from a request that has just been processed how much the cores can take at once.
//
// Memory alone may admit so many requests that they share the cores until all of their clients have
// timed out. Then the collector is busy, and nobody is served. Requests that are slow while a core is
// free wait for something else, such as a backend, and fewer of them would only lower the throughput.
func (d *Door) adaptConcurrency(now time.Time, r *Request) {
	took := now.Sub(r.since)
	cost := float64(r.held.bytes)
	heap := d.headroom.latest
	switch {
	case took > targetTime && heap.Runnable > heap.Cores:
		d.cpuBoundAt = now
		if d.cpuLimit == 0 {
			d.cpuLimit = d.processing.used
		}
		// If all that is in flight takes three times too long, a third of the limit remains.
		excess := 1 - targetTime.Seconds()/took.Seconds()
		d.cpuLimit = max(d.cpuLimit-int64(cost*excess), minClaim)
	case d.cpuLimit > 0:
		// If all that is in flight takes no time, the limit doubles.
		spare := max(1-took.Seconds()/targetTime.Seconds(), 0.125)
		d.cpuLimit += int64(cost * spare)
	}
	d.divideBudget(now)
}

// divideBudget sets the sizes of the pools. It drops the limit for the cores once that is too high or too old to matter.
func (d *Door) divideBudget(now time.Time) {
	budget := d.headroom.budget
	d.uploads.capacity = budget / 3
	d.uploads.largest = d.MaxAllowance() + minClaim
	d.processing.capacity = budget - d.uploads.capacity
	d.processing.largest = budget
	if d.cpuLimit >= d.MaxCost() || now.Sub(d.cpuBoundAt) > cpuLimitFor {
		d.cpuLimit = 0
	}
	if d.cpuLimit > 0 {
		d.processing.capacity = min(d.processing.capacity, d.cpuLimit)
	}
}
