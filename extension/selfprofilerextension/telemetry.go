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
	gauge := func(value func() int64) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(value())
			return nil
		}
	}
	return errors.Join(
		t.RegisterSelfprofilerMemoryUsageCallback(gauge(func() int64 { return p.probe.Sample(time.Now()).Usage })),
		t.RegisterSelfprofilerMemoryLimitCallback(gauge(func() int64 { return p.probe.Environment().Limit.Bytes })),
		t.RegisterSelfprofilerStoreSizeCallback(gauge(func() int64 {
			if last := p.pruned.Load(); last != nil {
				return last.size + r.writer.Written() - last.written
			}
			return 0
		})),
		t.RegisterSelfprofilerHeapGrowthCallback(gauge(func() int64 {
			if leak := r.leak.Load(); leak != nil {
				return int64(leak.BytesPerHour)
			}
			return 0
		})),
		t.RegisterSelfprofilerTimeToLimitCallback(func(_ context.Context, o metric.Float64Observer) error {
			if leak := r.leak.Load(); leak != nil && leak.Limited {
				o.Observe(leak.TimeToLimit.Seconds())
			}
			return nil
		}),
		t.RegisterSelfprofilerLastSnapshotAgeCallback(func(_ context.Context, o metric.Float64Observer) error {
			at := time.Duration(r.snapshotAt.Load())
			o.Observe((time.Since(r.started) - at).Seconds())
			return nil
		}),
		t.RegisterSelfprofilerPreviousRunCallback(func(_ context.Context, o metric.Int64Observer) error {
			if outcome := r.previous.Load(); outcome != nil {
				o.Observe(1, labels("outcome", string(*outcome)))
			}
			return nil
		}),
	)
}
