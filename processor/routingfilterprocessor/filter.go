// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/otel/attribute"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/apply"
	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor/internal/metadata"
)

// A filter is the processor of one pipeline.
type filter[B rules.Batch] struct {
	component.ShutdownFunc
	table      *rules.Table
	applier    *apply.Applier[B]
	logger     *zap.Logger
	throughput *throughput
	next       func(context.Context, B) error
	// size is set for profiles, which the Collector's own counters measure in samples.
	size func(B) int
}

func newFilter[B rules.Batch](set processor.Settings, cfg *Config, next func(context.Context, B) error) (*filter[B], error) {
	signal := rules.SignalOf[B]()
	table, err := cfg.Compile(signal)
	if err != nil {
		return nil, err
	}
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	id := attribute.String("processor", set.ID.String())
	throughput, err := newThroughput(set.MeterProvider, id, attribute.String("otel.signal", string(signal)))
	if err != nil {
		return nil, err
	}
	applier := rules.NewApplier[B](table, apply.Telemetry{
		Logger:     set.Logger,
		Component:  id,
		Items:      telemetry.ProcessorRoutingfilterItems,
		SpanEvents: telemetry.ProcessorRoutingfilterSpanEvents,
		Errors:     telemetry.ProcessorRoutingfilterErrors,
	})
	return &filter[B]{table: table, applier: applier, logger: set.Logger, throughput: throughput, next: next}, nil
}

func (f *filter[B]) Start(_ context.Context, host component.Host) error {
	f.applier.ReportStatusTo(host)
	rules.LogWarnings(f.logger, f.table)
	return nil
}

func (*filter[B]) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (f *filter[B]) consume(ctx context.Context, batch B) error {
	start := time.Now()
	var in, out int64
	if f.size != nil {
		in = int64(f.size(batch))
	}
	result, err := f.applier.Apply(ctx, batch)
	kept := len(result.Parts) > 0
	switch {
	case f.size == nil && kept:
		in, out = result.Items, result.Parts[0].Items
	case f.size == nil:
		in = result.Items
	case kept:
		out = int64(f.size(batch))
	}
	f.throughput.record(ctx, in, out, time.Since(start))
	switch {
	case err != nil:
		return consumererror.NewPermanent(err) // The same data would fail again.
	case !kept:
		return nil
	}
	return f.next(ctx, result.Parts[0].Batch)
}
