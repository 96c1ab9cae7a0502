// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package leakextension misbehaves on purpose, for the selfprofiler's tests. It is never released.
package leakextension

import (
	"context"
	"fmt"
	"os"
	"runtime/metrics"
	"sync"
	"syscall"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"
	"go.uber.org/zap"
)

const mib = 1 << 20

// Config says how to misbehave.
type Config struct {
	// LiveMiB is held from the start, in small objects that a GC has to walk.
	LiveMiB int `mapstructure:"live_mib"`
	// Delay is the time until the mode begins.
	Delay time.Duration `mapstructure:"delay"`
	// Mode is heap (small objects), buffers (of a MiB), mmap, garbage, goroutines or panic.
	Mode string `mapstructure:"mode"`
	// The first four modes allocate RateMiB a second, and stop at MaxMiB.
	RateMiB int `mapstructure:"rate_mib"`
	MaxMiB  int `mapstructure:"max_mib"`
	// Goroutines is how many that mode starts.
	Goroutines int `mapstructure:"goroutines"`
	// ProgressFile, if set, always holds the number of MiB allocated so far.
	ProgressFile string `mapstructure:"progress_file"`
}

// NewFactory returns the factory of the leak extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(component.MustNewType("leak"),
		func() component.Config { return &Config{Mode: "heap", MaxMiB: 1024} },
		func(_ context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
			return &leak{cfg: cfg.(*Config), logger: set.Logger, ready: make(chan struct{}), stop: make(chan struct{})}, nil
		},
		component.StabilityLevelDevelopment)
}

type leak struct {
	cfg          *Config
	logger       *zap.Logger
	ready, stop  chan struct{}
	done         sync.WaitGroup
	progress     *os.File
	live, leaked *node
	buffers      [][]byte
}

type node struct {
	next *node
	data [248]byte
}

const nodesPerMiB = mib / 256

func (l *leak) Start(context.Context, component.Host) (err error) {
	step, known := map[string]func(){
		"heap": l.leakHeap, "buffers": l.leakBuffer, "mmap": leakPages, "garbage": l.makeGarbage, "goroutines": nil, "panic": nil,
	}[l.cfg.Mode]
	if !known {
		return fmt.Errorf("unknown mode %q", l.cfg.Mode)
	}
	if l.cfg.ProgressFile != "" {
		l.progress, err = os.Create(l.cfg.ProgressFile)
		if err != nil {
			return err
		}
	}
	l.holdLive()
	l.done.Go(func() {
		switch {
		case !l.wait(l.cfg.Delay):
		case l.cfg.Mode == "panic":
			l.panicWhenReady()
		case l.cfg.Mode == "goroutines":
			l.leakGoroutines()
		case l.cfg.RateMiB > 0:
			l.pace(step)
		}
	})
	return nil
}

// panicWhenReady waits for the selfprofiler, as extensions start in no fixed order.
func (l *leak) panicWhenReady() {
	select {
	case <-l.stop:
	case <-l.ready:
		panic("the leak extension panics on purpose")
	}
}

// Ready and NotReady make it a PipelineWatcher.
func (l *leak) Ready() error {
	close(l.ready)
	return nil
}

func (*leak) NotReady() error { return nil }

func (l *leak) wait(d time.Duration) bool {
	select {
	case <-l.stop:
		return false
	case <-time.After(d):
		return true
	}
}

// pace calls step, which allocates a MiB, at the configured rate.
func (l *leak) pace(step func()) {
	began := time.Now()
	for n := 1; n <= l.cfg.MaxMiB; n++ {
		due := began.Add(time.Duration(n) * time.Second / time.Duration(l.cfg.RateMiB))
		if !l.wait(time.Until(due)) {
			return
		}
		step()
		if l.progress != nil {
			_, _ = l.progress.WriteAt(fmt.Appendf(nil, "%12d %12d", n, time.Since(began).Microseconds()), 0)
		}
	}
}

//go:noinline
func (l *leak) holdLive() {
	for range l.cfg.LiveMiB * nodesPerMiB {
		l.live = &node{next: l.live, data: [248]byte{1}}
	}
}

//go:noinline
func (l *leak) leakHeap() {
	for range nodesPerMiB {
		l.leaked = &node{next: l.leaked, data: [248]byte{1}}
	}
}

// leakBuffer gives the GC nothing to walk, and so leaks as fast as the kernel hands out pages.
//
//go:noinline
func (l *leak) leakBuffer() {
	l.buffers = append(l.buffers, touch(make([]byte, mib)))
}

func (l *leak) makeGarbage() {
	l.leaked = nil
	l.leakHeap()
}

func leakPages() {
	pages, err := syscall.Mmap(-1, 0, mib, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		panic(err)
	}
	touch(pages)
}

func touch(pages []byte) []byte {
	for i := 0; i < len(pages); i += os.Getpagesize() {
		pages[i] = 1
	}
	return pages
}

func (l *leak) leakGoroutines() {
	for i := range l.cfg.Goroutines {
		if i%1000 == 0 && !l.wait(10*time.Millisecond) {
			return
		}
		l.done.Go(l.waitForEver)
	}
	l.logger.Info("All goroutines are started")
}

func (l *leak) waitForEver() { <-l.stop }

// Shutdown logs the longest time for which the world was stopped, rounded up to the runtime's bucket.
func (l *leak) Shutdown(context.Context) error {
	pauses := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}, {Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(pauses)
	var longest float64
	for _, p := range pauses {
		histogram := p.Value.Float64Histogram()
		for i, count := range histogram.Counts {
			if count > 0 {
				longest = max(longest, histogram.Buckets[i+1])
			}
		}
	}
	l.logger.Info(fmt.Sprintf("Longest pause: %.6f s", longest))
	close(l.stop)
	l.done.Wait()
	if l.progress != nil {
		return l.progress.Close()
	}
	return nil
}
