// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// Why a profile was skipped.
const (
	skipBudget   = "budget"
	skipBusy     = "busy"
	skipHeadroom = "headroom"
)

func labels(key, value string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String(key, value))
}

func (p *profiler) countSkipped(kind profilestore.Kind, reason string) {
	p.telemetry.SelfprofilerProfilesSkipped.Add(context.Background(), 1, labels("profile", string(kind)), labels("reason", reason))
}

func (p *profiler) observeGauges() error {
	t, r := p.telemetry, p.run
	// The SDK calls these on its own goroutines, where a panic would end the collector.
	ints := func(observe func(metric.Int64Observer)) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			defer p.recoverPanic(jobMetrics)
			observe(o)
			return nil
		}
	}
	floats := func(observe func(metric.Float64Observer)) metric.Float64Callback {
		return func(_ context.Context, o metric.Float64Observer) error {
			defer p.recoverPanic(jobMetrics)
			observe(o)
			return nil
		}
	}
	return errors.Join(
		t.RegisterSelfprofilerMemoryUsageCallback(ints(func(o metric.Int64Observer) {
			o.Observe(p.probe.Sample(time.Now()).Usage)
		})),
		t.RegisterSelfprofilerMemoryLimitCallback(ints(func(o metric.Int64Observer) {
			o.Observe(p.probe.Environment().Limit.Bytes)
		})),
		t.RegisterSelfprofilerStoreSizeCallback(ints(func(o metric.Int64Observer) {
			var size int64
			if last := r.pruned.Load(); last != nil {
				size = last.size + r.writer.Written() - last.written
			}
			o.Observe(size)
		})),
		t.RegisterSelfprofilerHeapGrowthCallback(ints(func(o metric.Int64Observer) {
			var growth int64
			if leak := r.leak.Load(); leak != nil {
				growth = int64(leak.BytesPerHour)
			}
			o.Observe(growth)
		})),
		t.RegisterSelfprofilerTimeToLimitCallback(floats(func(o metric.Float64Observer) {
			if leak := r.leak.Load(); leak != nil && leak.Limited {
				o.Observe(leak.TimeToLimit.Seconds())
			}
		})),
		t.RegisterSelfprofilerLastSnapshotAgeCallback(floats(func(o metric.Float64Observer) {
			at := time.Duration(r.snapshotAt.Load())
			o.Observe((time.Since(r.started) - at).Seconds())
		})),
		t.RegisterSelfprofilerRunAgeCallback(floats(func(o metric.Float64Observer) {
			o.Observe(time.Since(r.started).Seconds())
		})),
		t.RegisterSelfprofilerPreviousRunCallback(ints(func(o metric.Int64Observer) {
			if outcome := r.previous.Load(); outcome != nil {
				o.Observe(1, labels("outcome", string(*outcome)))
			}
		})),
	)
}
