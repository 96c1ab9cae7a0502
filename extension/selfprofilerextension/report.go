// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"

	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
)

// maxPostMortems bounds the log after a crash loop that was too quick to report itself.
const maxPostMortems = 3

// report logs how earlier runs died, and later warns of a leak. It alone parses profiles.
func (p *profiler) report(ctx context.Context) {
	if !p.run.lookedBack {
		p.lookBack(ctx)
		p.run.lookedBack = ctx.Err() == nil
	}
	for {
		if leak := p.run.untold.Swap(nil); leak != nil {
			p.warnOfLeak(leak)
		}
		select {
		case <-ctx.Done():
			return
		case <-p.leaking:
		}
	}
}

func (p *profiler) lookBack(ctx context.Context) {
	store, err := profilestore.Open(p.directory)
	if err != nil {
		return // maintain reports it.
	}
	defer store.Close()
	// What cannot be stored or listed now is tried again by the next run.
	_ = store.Settle()
	ids, _ := store.RunIDs()
	logged := 0
	for _, id := range ids {
		if ctx.Err() != nil {
			return
		}
		run, err := store.Run(id)
		if err != nil || run.Outcome == profilestore.Running {
			continue
		}
		p.run.previous.CompareAndSwap(nil, new(run.Outcome))
		if run.Reported || !run.Outcome.Died() {
			continue
		}
		if logged < maxPostMortems {
			logged++
			p.logPostMortem(store, run)
		}
		_ = store.MarkReported(run)
	}
}

// survive keeps a report's panic from becoming a crash loop: each start would parse the same files again.
func (p *profiler) survive() {
	if cause := recover(); cause != nil {
		p.set.Logger.Error("Cannot report on a run, which is a bug in the selfprofiler", zap.Any("panic", cause), zap.Stack("stack"))
	}
}

func (p *profiler) logPostMortem(store *profilestore.Store, run *profilestore.Run) {
	defer p.survive()
	r := report.Analyze(store, run, report.Location{Directory: p.directory})
	fields := []zap.Field{zap.String("verdict", r.Verdict)}
	for _, f := range r.LogFields() {
		fields = append(fields, zap.String(f.Key, f.Value))
	}
	p.set.Logger.Warn("An earlier run of the collector died", fields...)
}

func (p *profiler) warnOfLeak(leak *policy.Leak) {
	defer p.survive()
	fields := []zap.Field{
		zap.String("growth_per_hour", report.Size(int64(leak.BytesPerHour))),
		zap.String("measured_over", report.Span(leak.Over)),
	}
	if leak.Limited {
		fields = append(fields, zap.String("time_to_limit", report.Span(leak.TimeToLimit)))
	}
	if store, err := profilestore.Open(p.directory); err == nil {
		defer store.Close()
		if run, err := store.Run(p.run.writer.ID()); err == nil {
			r := report.Analyze(store, run, report.Location{Directory: p.directory})
			for _, f := range r.LogFields() {
				if f.Key == "suspects" || f.Key == "advice" || f.Key == "pprof" {
					fields = append(fields, zap.String(f.Key, f.Value))
				}
			}
		}
	}
	p.set.Logger.Warn("The live heap keeps growing, which looks like a leak", fields...)
}
