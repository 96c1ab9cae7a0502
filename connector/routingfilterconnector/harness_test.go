// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/connector/connectortest"
	"go.opentelemetry.io/collector/connector/xconnector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/rulestest"
)

// A harness is a connector from the factory, and the pipelines behind it.
type harness[B rules.Batch] struct {
	component.Component
	consume   func(context.Context, B) error
	got       map[string]*B    // by the name of the pipeline
	answers   map[string]error // likewise
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs
}

func pipelineIDs(t *testing.T, signal rules.Signal, names ...string) []pipeline.ID {
	ids := make([]pipeline.ID, len(names))
	for i, name := range names {
		require.NoError(t, ids[i].UnmarshalText([]byte(string(signal)+"/"+name)))
	}
	return ids
}

func start[B rules.Batch](t *testing.T, cfg *Config, ids []pipeline.ID) *harness[B] {
	h, err := create[B](t, cfg, ids)
	require.NoError(t, err)
	require.NoError(t, h.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() { require.NoError(t, h.Shutdown(context.WithoutCancel(t.Context()))) })
	return h
}

func create[B rules.Batch](t *testing.T, cfg *Config, ids []pipeline.ID) (*harness[B], error) {
	f := NewFactory().(xconnector.Factory)
	core, logs := observer.New(zap.InfoLevel)
	h := &harness[B]{got: map[string]*B{}, answers: map[string]error{}, telemetry: componenttest.NewTelemetry(), logs: logs}
	set := connectortest.NewNopSettings(f.Type())
	set.TelemetrySettings = h.telemetry.NewTelemetrySettings()
	set.Logger = zap.New(core)

	var err error
	switch h := any(h).(type) {
	case *harness[pmetric.Metrics]:
		h.Component, err = f.CreateMetricsToMetrics(t.Context(), set, cfg, connector.NewMetricsRouter(sinks(t, h, ids, consumer.NewMetrics)))
		h.consume = func(ctx context.Context, b pmetric.Metrics) error {
			return h.Component.(consumer.Metrics).ConsumeMetrics(ctx, b)
		}
	case *harness[plog.Logs]:
		h.Component, err = f.CreateLogsToLogs(t.Context(), set, cfg, connector.NewLogsRouter(sinks(t, h, ids, consumer.NewLogs)))
		h.consume = func(ctx context.Context, b plog.Logs) error { return h.Component.(consumer.Logs).ConsumeLogs(ctx, b) }
	case *harness[ptrace.Traces]:
		h.Component, err = f.CreateTracesToTraces(t.Context(), set, cfg, connector.NewTracesRouter(sinks(t, h, ids, consumer.NewTraces)))
		h.consume = func(ctx context.Context, b ptrace.Traces) error {
			return h.Component.(consumer.Traces).ConsumeTraces(ctx, b)
		}
	case *harness[pprofile.Profiles]:
		h.Component, err = f.CreateProfilesToProfiles(t.Context(), set, cfg, xconnector.NewProfilesRouter(sinks(t, h, ids, xconsumer.NewProfiles)))
		h.consume = func(ctx context.Context, b pprofile.Profiles) error {
			return h.Component.(xconsumer.Profiles).ConsumeProfiles(ctx, b)
		}
	}
	return h, err
}

func sinks[B rules.Batch, C any, F ~func(context.Context, B) error](
	t *testing.T, h *harness[B], ids []pipeline.ID, wrap func(F, ...consumer.Option) (C, error),
) map[pipeline.ID]C {
	all := map[pipeline.ID]C{}
	for _, id := range ids {
		c, err := wrap(func(_ context.Context, batch B) error {
			require.NotContains(t, h.got, id.Name(), "a pipeline gets one part of a batch")
			h.got[id.Name()] = &batch
			return h.answers[id.Name()]
		})
		require.NoError(t, err)
		all[id] = c
	}
	return all
}

func (h *harness[B]) counts(t *testing.T) rulestest.Counts {
	var all metricdata.ResourceMetrics
	require.NoError(t, h.telemetry.Reader.Collect(t.Context(), &all))
	return rulestest.Counted(all, "otelcol_connector_routingfilter_")
}

func load(t *testing.T, name string) *Config {
	conf, err := confmaptest.LoadConf("testdata/config.yaml")
	require.NoError(t, err)
	sub, err := conf.Sub(name)
	require.NoError(t, err)
	cfg := NewFactory().CreateDefaultConfig().(*Config)
	require.NoError(t, sub.Unmarshal(cfg))
	require.NoError(t, cfg.Validate())
	return cfg
}
