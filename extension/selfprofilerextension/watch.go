// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"time"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/probe"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// watch looks at memory and raises the triggers. It takes no profile itself, so
// the trace goes on through a slow GC, up to the kill.
func (p *profiler) watch(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var pace policy.Pace
	var slowAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-p.worked:
		}
		s := p.probe.Sample(time.Now())
		p.act(p.run.memory.Observe(s, p.probe.Environment().Limit.Source), p.memoryStep, profilestore.Heap)
		p.act(p.run.goroutines.Observe(s.Time, s.Goroutines), p.surge, profilestore.Goroutine)
		if policy.WorthTracing(p.run.traced, s) {
			p.run.traced = s
			_ = p.run.writer.Trace(s) // maintain writes it again, and reports a failure.
		}
		if s.Time.Sub(slowAt) >= time.Second {
			slowAt = s.Time
			p.watchTrends(s)
		}
		wait := pace.Observe(s)
		timer.Reset(wait.Wall)
		select {
		case p.alarm <- wait.CPU:
		default:
		}
	}
}

// timeWork wakes the watcher once the process has used the CPU time that it asked for.
func (p *profiler) timeWork(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case work := <-p.alarm:
			earliest := time.Now().Add(policy.BusyLook)
			p.sleepCPU(ctx, work)
			probe.Sleep(ctx, time.Until(earliest))
		}
		// What was asked meanwhile is out of date: the look that follows asks again.
		select {
		case <-p.alarm:
		default:
		}
		p.worked.raise()
	}
}

func (p *profiler) watchTrends(s profilestore.Sample) {
	p.act(p.run.cpu.Observe(s.Time, p.probe.CPUTime(), p.probe.Environment().Cores), p.busy, profilestore.CPU)
	leak, leaking := p.run.trend.Observe(s.Time, s.HeapLive, p.probe.HeapCeiling(s))
	if !leaking {
		p.run.leak.Store(nil)
		return
	}
	if p.run.leak.Store(new(leak)); leak.New {
		p.run.untold.Store(new(leak))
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
