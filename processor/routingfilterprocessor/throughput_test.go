// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor

import (
	"context"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"
	"go.opentelemetry.io/collector/processor/processorhelper/xprocessorhelper"
	"go.opentelemetry.io/collector/processor/xprocessor"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/rulestest"
)

// The peer is a processor that runs the oracle inside the real processorhelper. We emit processorhelper's
// metrics without using it, so this fails if their scope, names, descriptions or units change upstream.
func TestDataAndStandardMetricsAreThoseOfAPlainProcessor(t *testing.T) {
	f := NewFactory().(xprocessor.Factory)
	t.Run("metrics", func(t *testing.T) {
		compare(t, consumer.NewMetrics, f.CreateMetrics, processorhelper.NewMetrics, processor.Metrics.ConsumeMetrics)
	})
	t.Run("logs", func(t *testing.T) {
		compare(t, consumer.NewLogs, f.CreateLogs, processorhelper.NewLogs, processor.Logs.ConsumeLogs)
	})
	t.Run("traces", func(t *testing.T) {
		compare(t, consumer.NewTraces, f.CreateTraces, processorhelper.NewTraces, processor.Traces.ConsumeTraces)
	})
	t.Run("profiles", func(t *testing.T) {
		compare(t, xconsumer.NewProfiles, f.CreateProfiles, xprocessorhelper.NewProfiles, xprocessor.Profiles.ConsumeProfiles)
	})
}

func compare[B rules.Batch, C, P, O any, F ~func(context.Context, B) error, G ~func(context.Context, B) (B, error)](
	t *testing.T,
	wrap func(F, ...consumer.Option) (C, error),
	create func(context.Context, processor.Settings, component.Config, C) (P, error),
	createPlain func(context.Context, processor.Settings, component.Config, C, G, ...O) (P, error),
	send func(P, context.Context, B) error,
) {
	sink := func(texts *[]string) C {
		c, err := wrap(func(_ context.Context, batch B) error {
			*texts = append(*texts, rulestest.Text(&batch))
			return nil
		})
		require.NoError(t, err)
		return c
	}
	cfg := load(t, "every_signal")
	oracle, err := rulestest.NewOracle(rules.SignalOf[B](), ottl.IgnoreError, cfg.Logs.Rules)
	require.NoError(t, err)

	var got, want []string
	set, telemetry := settings()
	ours, err := create(t.Context(), set, cfg, sink(&got))
	require.NoError(t, err)
	set, plainTelemetry := settings()
	plain, err := createPlain(t.Context(), set, cfg, sink(&want), func(_ context.Context, batch B) (B, error) {
		if kept := rulestest.Expect(oracle, batch, func(i int) bool { return i == 1 }, func(i int) bool { return i == 0 }).Batch; kept != nil {
			return *kept, nil
		}
		return batch, processorhelper.ErrSkipProcessingData
	})
	require.NoError(t, err)

	g := rulestest.NewGenerator(1)
	for range 40 {
		batch := rulestest.Batch[B](g)
		require.NoError(t, send(plain, t.Context(), batch))
		require.NoError(t, send(ours, t.Context(), batch))
	}
	require.NotEmpty(t, want)
	require.Equal(t, want, got)

	wantMetrics, gotMetrics := standardMetrics(t, plainTelemetry), standardMetrics(t, telemetry)
	require.NotEmpty(t, gotMetrics)
	if rules.SignalOf[B]() == rules.Profiles && len(wantMetrics) == 0 {
		// An older processorhelper does not count profiles. Ours are compared in the run against the newest release.
		return
	}
	require.Len(t, gotMetrics, len(wantMetrics))
	for name, m := range wantMetrics {
		options := []metricdatatest.Option{metricdatatest.IgnoreTimestamp()}
		if m.Unit == "s" {
			options = append(options, metricdatatest.IgnoreValue())
		}
		metricdatatest.AssertEqual(t, m, gotMetrics[name], options...)
	}
}

func standardMetrics(t *testing.T, telemetry *componenttest.Telemetry) map[string]metricdata.Metrics {
	var all metricdata.ResourceMetrics
	require.NoError(t, telemetry.Reader.Collect(t.Context(), &all))
	found := map[string]metricdata.Metrics{}
	for _, scope := range all.ScopeMetrics {
		for _, m := range scope.Metrics {
			if scope.Scope.Name == "go.opentelemetry.io/collector/processor/processorhelper" {
				found[m.Name] = m
			}
		}
	}
	return found
}
