// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor

import (
	"context"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/xprocessor"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor/internal/metadata"
)

// NewFactory returns the factory of the routingfilter processor.
func NewFactory() processor.Factory {
	return xprocessor.NewFactory(metadata.Type, createDefaultConfig,
		xprocessor.WithMetrics(createMetrics, metadata.MetricsStability),
		xprocessor.WithLogs(createLogs, metadata.LogsStability),
		xprocessor.WithTraces(createTraces, metadata.TracesStability),
		xprocessor.WithProfiles(createProfiles, metadata.ProfilesStability),
	)
}

func createDefaultConfig() component.Config {
	return &Config{FilterConfig: rules.FilterConfig{ErrorMode: ottl.IgnoreError}}
}

func createMetrics(_ context.Context, set processor.Settings, cfg component.Config, next consumer.Metrics) (processor.Metrics, error) {
	f, err := newFilter(set, cfg.(*Config), next.ConsumeMetrics)
	if err != nil {
		return nil, err
	}
	return struct {
		*filter[pmetric.Metrics]
		consumer.ConsumeMetricsFunc
	}{f, f.consume}, nil
}

func createLogs(_ context.Context, set processor.Settings, cfg component.Config, next consumer.Logs) (processor.Logs, error) {
	f, err := newFilter(set, cfg.(*Config), next.ConsumeLogs)
	if err != nil {
		return nil, err
	}
	return struct {
		*filter[plog.Logs]
		consumer.ConsumeLogsFunc
	}{f, f.consume}, nil
}

func createTraces(_ context.Context, set processor.Settings, cfg component.Config, next consumer.Traces) (processor.Traces, error) {
	f, err := newFilter(set, cfg.(*Config), next.ConsumeTraces)
	if err != nil {
		return nil, err
	}
	return struct {
		*filter[ptrace.Traces]
		consumer.ConsumeTracesFunc
	}{f, f.consume}, nil
}

func createProfiles(_ context.Context, set processor.Settings, cfg component.Config, next xconsumer.Profiles) (xprocessor.Profiles, error) {
	f, err := newFilter(set, cfg.(*Config), next.ConsumeProfiles)
	if err != nil {
		return nil, err
	}
	f.size = pprofile.Profiles.SampleCount
	return struct {
		*filter[pprofile.Profiles]
		xconsumer.ConsumeProfilesFunc
	}{f, f.consume}, nil
}
