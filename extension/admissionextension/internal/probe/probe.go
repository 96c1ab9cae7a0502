// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package probe reads the Go runtime's memory figures, and finds the process's limit.
package probe

import (
	"runtime/metrics"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// Limit is the memory use at which the process is killed.
type Limit struct {
	Bytes int64
	// Source is "assumed", "cgroup" or "host".
	Source string
}

// FindLimit returns assumed if that is positive, and otherwise the cgroup's limit or the host's memory, whichever is lower.
func FindLimit(assumed int64) (Limit, error) {
	if assumed > 0 {
		return Limit{assumed, "assumed"}, nil
	}
	host, hostErr := memlimit.FromSystem()
	cgroup, err := memlimit.FromCgroup()
	if err == nil && (hostErr != nil || cgroup < host) {
		return Limit{int64(cgroup), "cgroup"}, nil
	}
	return Limit{int64(host), "host"}, hostErr
}

// Heap reads the runtime. It does not stop the world, and takes a few microseconds.
func Heap(limit int64) policy.Heap {
	samples := []metrics.Sample{
		{Name: "/gc/gomemlimit:bytes"},
		{Name: "/gc/gogc:percent"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
		{Name: "/gc/cycles/total:gc-cycles"},
		{Name: "/sched/gomaxprocs:threads"},
		{Name: "/sched/goroutines/runnable:goroutines"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return policy.Heap{
		Limit:       limit,
		Cores:       int(value(6)),
		Runnable:    int(value(7)),
		GoMemLimit:  value(0),
		GCPercent:   value(1),
		Live:        value(2),
		Stacks:      value(3),
		Allocated:   value(4),
		Collections: value(5),
	}
}
