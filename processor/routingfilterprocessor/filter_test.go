// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processortest"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor/internal/metadatatest"
)

func decode(t *testing.T, name string) (*Config, error) {
	conf, err := confmaptest.LoadConf("testdata/config.yaml")
	require.NoError(t, err)
	sub, err := conf.Sub(name)
	require.NoError(t, err)
	cfg := NewFactory().CreateDefaultConfig().(*Config)
	return cfg, errors.Join(sub.Unmarshal(cfg), confmap.Validate(cfg))
}

func load(t *testing.T, name string) *Config {
	cfg, err := decode(t, name)
	require.NoError(t, err)
	return cfg
}

func settings() (processor.Settings, *componenttest.Telemetry) {
	telemetry := componenttest.NewTelemetry()
	set := processortest.NewNopSettings(metadata.Type)
	set.ID = component.NewID(metadata.Type)
	set.TelemetrySettings = telemetry.NewTelemetrySettings()
	return set, telemetry
}

func filterLogs(t *testing.T, set processor.Settings, name string, next consumer.Logs) processor.Logs {
	p, err := NewFactory().CreateLogs(t.Context(), set, load(t, name), next)
	require.NoError(t, err)
	return p
}

func records(t *testing.T, bodies ...any) plog.Logs {
	ld := plog.NewLogs()
	list := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for _, body := range bodies {
		require.NoError(t, list.AppendEmpty().Body().FromRaw(body))
	}
	return ld
}

func point(n int64, rule string, more ...attribute.KeyValue) metricdata.DataPoint[int64] {
	more = append(more, attribute.String("processor", "routingfilter"), attribute.String("otel.signal", "logs"), attribute.String("rule", rule))
	return metricdata.DataPoint[int64]{Value: n, Attributes: attribute.NewSet(more...)}
}

func TestItemsAndErrorsAreCountedByRule(t *testing.T) {
	set, telemetry := settings()
	sink := new(consumertest.LogsSink)
	action := attribute.Key("action").String
	require.NoError(t, filterLogs(t, set, "bodies", sink).ConsumeLogs(t.Context(), records(t, "wanted", "other", 1, "wanted")))
	assert.Equal(t, []plog.Logs{records(t, "wanted", "wanted")}, sink.AllLogs())
	metadatatest.AssertEqualProcessorRoutingfilterItems(t, telemetry, []metricdata.DataPoint[int64]{
		point(3, "dry", action("dry_run")), point(2, "wanted", action("keep")), point(2, "default", action("drop")),
	}, metricdatatest.IgnoreTimestamp())
	metadatatest.AssertEqualProcessorRoutingfilterErrors(t, telemetry, []metricdata.DataPoint[int64]{
		point(1, "dry"), point(1, "lenient"),
	}, metricdatatest.IgnoreTimestamp())
}

func TestPropagateRefusesTheBatchForGood(t *testing.T) {
	set, telemetry := settings()
	sink := new(consumertest.LogsSink)
	err := filterLogs(t, set, "bodies", sink).ConsumeLogs(t.Context(), records(t, "wanted", 2))
	require.ErrorContains(t, err, `'logs::rules::4::conditions::0' (rule "strict"): `)
	assert.True(t, consumererror.IsPermanent(err))
	assert.Empty(t, sink.AllLogs())
	_, err = telemetry.GetMetric("otelcol_processor_routingfilter_items")
	assert.Error(t, err, "no rule has taken anything")
}

func TestEmptyBatchIsNotForwardedAndTheNextErrorIsReturned(t *testing.T) {
	set, _ := settings()
	full := errors.New("full")
	p := filterLogs(t, set, "bodies", consumertest.NewErr(full))
	for _, ld := range []plog.Logs{plog.NewLogs(), records(t), records(t, "other")} {
		require.NoError(t, p.ConsumeLogs(t.Context(), ld))
	}
	assert.Equal(t, full, p.ConsumeLogs(t.Context(), records(t, "wanted")))
}

func TestSignalWithoutATablePassesThrough(t *testing.T) {
	set, _ := settings()
	sink := new(consumertest.LogsSink)
	require.NoError(t, filterLogs(t, set, "no_tables", sink).ConsumeLogs(t.Context(), records(t, "a", 1)))
	assert.Equal(t, []plog.Logs{records(t, "a", 1)}, sink.AllLogs())
}

func TestUnreachableRuleIsLoggedAtStartAndNotBefore(t *testing.T) {
	set, _ := settings()
	core, logs := observer.New(zap.DebugLevel)
	set.Logger = zap.New(core)
	p := filterLogs(t, set, "bodies", consumertest.NewNop())
	require.Zero(t, logs.Len())
	require.NoError(t, p.Start(t.Context(), componenttest.NewNopHost()))
	require.Equal(t, 1, logs.Len())
	assert.Contains(t, fmt.Sprint(logs.All()[0].ContextMap()), `'logs::rules::2' (rule "again") is unreachable: the earlier rule "wanted"`)
}

func TestKeyOfTheConnectorIsRefused(t *testing.T) {
	_, err := decode(t, "pipelines")
	assert.ErrorContains(t, err, "invalid keys: pipelines")
}
