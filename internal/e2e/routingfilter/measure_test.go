// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/processor/filterprocessor"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor"
)

type (
	yaml           = map[string]any
	consume[B any] = func(context.Context, B) error
)

// A signal is how to handle the batches of type B.
type signal[B any] struct {
	key, stockKey string // of the table, in routingfilter and in filter
	clone         func(B) B
	count         func(B) int
	marshal       func(B) ([]byte, error)
	create        func(processor.Factory, processor.Settings, component.Config, consume[B]) (consume[B], error)
}

func (s signal[B]) wire(tb testing.TB, batch B) []byte {
	wire, err := s.marshal(batch)
	require.NoError(tb, err)
	return wire
}

func cloner[B interface{ CopyTo(B) }](empty func() B) func(B) B {
	return func(batch B) B {
		clone := empty()
		batch.CopyTo(clone)
		return clone
	}
}

// creator joins the steps that make a processor of one signal, and starts it.
func creator[B, C any, F ~func(context.Context, B) error, P component.Component](
	wrap func(F, ...consumer.Option) (C, error),
	create func(processor.Factory, context.Context, processor.Settings, component.Config, C) (P, error),
	send func(P, context.Context, B) error,
) func(processor.Factory, processor.Settings, component.Config, consume[B]) (consume[B], error) {
	return func(f processor.Factory, set processor.Settings, cfg component.Config, next consume[B]) (consume[B], error) {
		c, err := wrap(F(next))
		if err != nil {
			return nil, err
		}
		p, err := create(f, context.Background(), set, cfg, c)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, batch B) error { return send(p, ctx, batch) }, p.Start(context.Background(), componenttest.NewNopHost())
	}
}

var (
	metrics = signal[pmetric.Metrics]{
		"metrics", "metric_conditions", cloner(pmetric.NewMetrics), pmetric.Metrics.DataPointCount, new(pmetric.ProtoMarshaler).MarshalMetrics,
		creator(consumer.NewMetrics, processor.Factory.CreateMetrics, processor.Metrics.ConsumeMetrics),
	}
	logs = signal[plog.Logs]{
		"logs", "log_conditions", cloner(plog.NewLogs), plog.Logs.LogRecordCount, new(plog.ProtoMarshaler).MarshalLogs,
		creator(consumer.NewLogs, processor.Factory.CreateLogs, processor.Logs.ConsumeLogs),
	}
	traces = signal[ptrace.Traces]{
		"traces", "trace_conditions", cloner(ptrace.NewTraces), ptrace.Traces.SpanCount, new(ptrace.ProtoMarshaler).MarshalTraces,
		creator(consumer.NewTraces, processor.Factory.CreateTraces, processor.Traces.ConsumeTraces),
	}
)

// telemetry returns settings with the real metrics SDK behind them.
func telemetry(tb testing.TB) component.TelemetrySettings {
	t := componenttest.NewTelemetry()
	tb.Cleanup(func() { require.NoError(tb, t.Shutdown(context.Background())) })
	return t.NewTelemetrySettings()
}

func configure(tb testing.TB, f component.Factory, keys yaml) component.Config {
	cfg := f.CreateDefaultConfig()
	require.NoError(tb, confmap.NewFromStringMap(keys).Unmarshal(cfg))
	require.NoError(tb, confmap.Validate(cfg))
	return cfg
}

func (s signal[B]) processor(tb testing.TB, f processor.Factory, keys yaml, next consume[B]) consume[B] {
	set := processortest.NewNopSettings(f.Type())
	set.TelemetrySettings = telemetry(tb)
	c, err := s.create(f, set, configure(tb, f, keys), next)
	require.NoError(tb, err)
	return c
}

// A side is one of the things that are compared. Its outputs hold the last batch that each was sent.
type side[B any] struct {
	consume consume[B]
	outputs []B

	perItem     float64 // the median CPU time, in nanoseconds
	allocations uint64  // the fewest for a batch
}

func newSide[B any](outputs int) *side[B] { return &side[B]{outputs: make([]B, outputs)} }

func (s *side[B]) sink(i int) consume[B] {
	return func(_ context.Context, batch B) error {
		s.outputs[i] = batch
		return nil
	}
}

func dropRules(conditions []string) []any {
	var list []any
	for i, c := range conditions {
		list = append(list, yaml{"name": fmt.Sprint("rule-", i), "action": "drop", "conditions": []any{c}})
	}
	return list
}

// ours has one drop rule for each condition.
func (s signal[B]) ours(tb testing.TB, conditions []string) *side[B] {
	x := newSide[B](1)
	x.consume = s.processor(tb, routingfilterprocessor.NewFactory(), yaml{s.key: yaml{"rules": dropRules(conditions)}}, x.sink(0))
	return x
}

// filter infers the context of each condition, which is the stock processor's quickest form.
func (s signal[B]) filter(tb testing.TB, conditions []string, next consume[B]) consume[B] {
	var list []any
	for _, c := range conditions {
		list = append(list, c)
	}
	return s.processor(tb, filterprocessor.NewFactory(), yaml{"error_mode": "ignore", s.stockKey: list}, next)
}

func (s signal[B]) flat(tb testing.TB, conditions []string) *side[B] {
	x := newSide[B](1)
	x.consume = s.filter(tb, conditions, x.sink(0))
	return x
}

func (s signal[B]) chain(tb testing.TB, conditions []string) *side[B] {
	x := newSide[B](1)
	x.consume = x.sink(0)
	for _, c := range slices.Backward(conditions) {
		x.consume = s.filter(tb, []string{c}, x.consume)
	}
	return x
}

func cpuTime(tb testing.TB) time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &t); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(t.Nano())
}

// measure gives the sides a fresh copy of batch in turn, round after round, so that the machine's
// drift touches all alike. In the first round, which is not timed, all outputs must be equal.
// It returns the share of the items that were dropped.
func (s signal[B]) measure(tb testing.TB, batch B, rounds int, sides ...*side[B]) (dropped float64) {
	items := float64(s.count(batch))
	var want [][]byte
	for i, x := range sides {
		require.NoError(tb, x.consume(tb.Context(), s.clone(batch)))
		kept := 0
		for j, output := range x.outputs {
			wire := s.wire(tb, output)
			kept += s.count(output)
			if i == 0 {
				want = append(want, wire)
			}
			require.True(tb, bytes.Equal(want[j], wire), "output %d of side %d differs from that of the first side", j, i)
		}
		dropped = 1 - float64(kept)/items
		clear(x.outputs)
	}

	times := make([][]time.Duration, len(sides))
	var before, after runtime.MemStats
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides)
			x := sides[i]
			input := s.clone(batch)
			runtime.GC()
			runtime.ReadMemStats(&before)
			start := cpuTime(tb)
			err := x.consume(tb.Context(), input)
			times[i] = append(times[i], cpuTime(tb)-start)
			runtime.ReadMemStats(&after)
			require.NoError(tb, err)
			if n := after.Mallocs - before.Mallocs; round == 0 || n < x.allocations {
				x.allocations = n
			}
			clear(x.outputs)
		}
	}
	for i, x := range sides {
		slices.Sort(times[i])
		x.perItem = float64(times[i][rounds/2]) / items
	}
	return dropped
}
