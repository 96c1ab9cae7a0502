// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "time"

const (
	// targetTime is how long the processing of a request should take while the cores are the bottleneck.
	targetTime = time.Second
	// cpuLimitFor is how long the limit outlasts the last request that took longer.
	cpuLimitFor = time.Minute

	// The cores count as busy from a busyScore of busyFrom. At maxBusyScore, one reading with a free core does not end that.
	busyFrom     = 10
	maxBusyScore = 32
)

// watchCores scores a reading of the runtime. One reading says little, as a backend's answer can wake many goroutines at once.
func (d *Door) watchCores(heap Heap) {
	if heap.Runnable == 0 {
		d.busyScore /= 2
	} else {
		d.busyScore = min(d.busyScore+1, maxBusyScore)
	}
}

// coresAreBusy reports whether goroutines have waited for a core at nearly all recent readings.
func (d *Door) coresAreBusy() bool { return d.busyScore >= busyFrom }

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
	case took > targetTime && heap.Runnable > heap.Cores && d.coresAreBusy():
		d.cpuBoundAt = now
		if d.cpuLimit == 0 {
			d.cpuLimit = d.processing.used
		}
		// If all that is in flight takes three times too long, a third of the limit remains.
		excess := 1 - targetTime.Seconds()/took.Seconds()
		// One such request is admitted under any limit, and must leave room for a quiet sender's.
		least := r.held.bytes + r.held.bytes/shareOfFree
		d.cpuLimit = max(d.cpuLimit-int64(cost*excess), least)
	case d.cpuLimit > 0:
		// If all that is in flight takes no time, the limit doubles.
		spare := max(1-took.Seconds()/targetTime.Seconds(), 0.125)
		d.cpuLimit += int64(cost * spare)
	}
	d.divideBudget(now)
}

// useFreeCore raises the limit by one request if any waits while a core is free. Without
// this, requests that wait for a backend could fill the limit, and none would end to raise it.
func (d *Door) useFreeCore(now time.Time) {
	if d.cpuLimit == 0 || len(d.processing.line) == 0 || d.headroom.latest.Runnable > 0 {
		return
	}
	d.cpuLimit = max(d.cpuLimit, d.processing.used) + d.processing.line[0].wanted.bytes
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
