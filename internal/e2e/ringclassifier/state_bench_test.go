// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// bytesWritten counts what this process has passed to write calls.
func bytesWritten(tb testing.TB) (written int64) {
	text, err := os.ReadFile("/proc/self/io")
	require.NoError(tb, err)
	_, err = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", new(int64), &written)
	require.NoError(tb, err)
	return written
}

// scrapeFleet returns how long each host's batch took.
func scrapeFleet(tb testing.TB, p consumer.Metrics, fleet []*host, age time.Duration) (times []time.Duration) {
	for _, h := range fleet {
		md := h.scrape(age)
		began := time.Now()
		require.NoError(tb, p.ConsumeMetrics(tb.Context(), md))
		times = append(times, time.Since(began))
	}
	return times
}

func BenchmarkPeerRingState(b *testing.B) {
	table := rig.NewTable(b, "ringclassifier, state of 47,231 processes")
	// The worst case: each process is a workload of its own, and has a full history.
	fleet, cfg, random := newFleet(fleetSize, fleetHosts, 1), newConfig(b), rand.New(rand.NewPCG(1, 2))
	cfg.State.FlushInterval = 50 * time.Millisecond
	p := startProcessor(b, cfg)
	var age time.Duration
	for step := 5 * time.Minute; age < 25*day; step = min(2*step, day) {
		for _, h := range fleet {
			for _, process := range h.processes {
				process.mib *= 0.98 + 0.04*random.Float64()
			}
		}
		age += step
		scrapeFleet(b, p, fleet, age)
	}
	stopProcessor(b, p)
	file := fileSize(b, cfg.State.Path) / fleetSize
	table.Check("file a process", fmt.Sprint(file, " B"), "at most 1 KiB", file <= 1024)

	var loads []time.Duration
	for range 3 {
		began := time.Now()
		p = startProcessor(b, cfg)
		loads = append(loads, time.Since(began))
		stopProcessor(b, p)
	}
	table.Compare("loading", median(loads).Round(time.Millisecond).String(), "under 1 s", median(loads) < time.Second)

	p = startProcessor(b, cfg)
	for _, collecting := range []bool{false, true} {
		var times []time.Duration
		before := bytesWritten(b)
		for range 4 {
			runtime.GC()
			if !collecting {
				debug.SetGCPercent(-1)
			}
			// The first of these makes all history due, so the others run beside a flush.
			age += ringstore.HistoryEvery
			for range 3 {
				age += 15 * time.Second
				times = append(times, scrapeFleet(b, p, fleet, age)...)
			}
			debug.SetGCPercent(100)
		}
		flushed := bytesWritten(b) - before
		require.Greater(b, flushed, int64(200*fleetSize), "no flush of history ran beside the batches")
		stall := slices.Max(times) - median(times)
		measured := fmt.Sprintf("%s, in %d batches beside %d MiB of flushes", stall.Round(100*time.Microsecond), len(times), flushed/mib)
		if collecting {
			table.Note("the same, with garbage collection", measured)
		} else {
			table.Compare("worst stall by a flush", measured, "at most 10 ms", stall <= 10*time.Millisecond)
		}
	}
	stopProcessor(b, p)

	// An interval gives each process more to remember.
	for _, ring := range []*ringclassifierprocessor.RingConfig{&cfg.Rings.Ring1, &cfg.Rings.Ring2, &cfg.Rings.Ring3, &cfg.Rings.Ring4} {
		ring.Interval = time.Minute
	}
	p = nil
	before := liveHeap()
	p = startProcessor(b, cfg)
	scrapeFleet(b, p, fleet, age+15*time.Second) // It passes whole, as no interval has passed a scrape yet.
	stopProcessor(b, p)
	heap := (liveHeap() - before) / fleetSize
	runtime.KeepAlive(p)
	runtime.KeepAlive(fleet)
	table.Check("heap a process", fmt.Sprint(heap, " B"), "at most 1 KiB", heap <= 1024)

	stored, err := ringstore.Read(cfg.State.Path)
	require.NoError(b, err)
	require.Len(b, stored.Processes, fleetSize)
	require.Len(b, stored.Workloads, fleetSize)
	require.EqualValues(b, ringstore.Windows, stored.Processes[0].Floors.Tiers[ringstore.Tiers-1].Len, "the history is not full")
}

func BenchmarkPeerRingWrites(b *testing.B) {
	table := rig.NewTable(b, "ringclassifier, written in an hour for 1,000 processes")
	for _, busy := range []bool{false, true} {
		cfg, name := newConfig(b), "a steady host"
		cfg.State.FlushInterval = time.Millisecond
		if busy {
			name = "with an experiment, and a short-lived process in each scrape"
			everything(cfg)
		}
		p, fleet := startProcessor(b, cfg), newFleet(1000, 1, 1)
		var before int64
		for age := 15 * time.Second; age <= 76*time.Minute; age += 15 * time.Second {
			if age == 16*time.Minute {
				before = bytesWritten(b)
			}
			if busy {
				fleet[0].batch.ResourceMetrics().At(999).Resource().Attributes().PutInt("process.pid", int64(age.Seconds())+10000)
			}
			md := pmetric.NewMetrics()
			fleet[0].scrape(age).CopyTo(md)
			require.NoError(b, p.ConsumeMetrics(b.Context(), md))
			// Each scrape gets a flush of its own, as at the default interval.
			for last := int64(0); last != bytesWritten(b); time.Sleep(3 * cfg.State.FlushInterval) {
				last = bytesWritten(b)
			}
		}
		written := float64(bytesWritten(b)-before) / mib
		stopProcessor(b, p)
		require.Greater(b, written, 0.5, "the history was not written")
		table.Check(name, fmt.Sprintf("%.1f MiB", written), "under 20 MiB", written < 20)
	}
}
