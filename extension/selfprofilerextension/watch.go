// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"time"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// watch looks at memory and raises the triggers. It takes no profile itself, so
// the trace goes on through a slow GC, up to the kill.
func (p *profiler) watch(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var before profilestore.Sample
	var slowAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		}
		s := p.probe.Sample(time.Now())
		p.act(p.run.memory.Observe(s), p.memoryStep, profilestore.Heap)
		p.act(p.run.goroutines.Observe(s.Time, s.Goroutines), p.surge, profilestore.Goroutine)
		if policy.WorthTracing(p.run.traced, s) {
			p.run.traced = s
			_ = p.run.writer.Trace(s) // maintain writes it again, and reports a failure.
		}
		if s.Time.Sub(slowAt) >= time.Second {
			slowAt = s.Time
			p.watchTrends(s)
		}
		timer.Reset(policy.NextLook(before, s))
		before = s
	}
}

func (p *profiler) watchTrends(s profilestore.Sample) {
	p.act(p.run.cpu.Observe(s.Time, p.probe.CPUTime(), p.probe.Environment().Cores), p.busy, profilestore.CPU)
	leak, leaking := p.run.trend.Observe(s.Time, s.HeapLive, p.probe.HeapCeiling(s))
	if !leaking {
		p.run.leak.Store(nil)
	} else if p.run.leak.Swap(new(leak)) == nil {
		p.leaking.raise()
	}
}

// act passes a verdict on, unless the profile that it calls for is not wanted.
func (p *profiler) act(verdict policy.Verdict, job signal, kind profilestore.Kind) {
	switch {
	case verdict == policy.Quiet || !p.cfg.takes(kind):
	case verdict == policy.Capture:
		job.raise()
	default:
		p.countSkipped(kind, skipBudget)
	}
}
