// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"context"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/connector/xconnector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// NewFactory returns the factory of the routingfilter connector.
func NewFactory() connector.Factory {
	return xconnector.NewFactory(metadata.Type, createDefaultConfig,
		xconnector.WithMetricsToMetrics(createMetrics, metadata.MetricsToMetricsStability),
		xconnector.WithLogsToLogs(createLogs, metadata.LogsToLogsStability),
		xconnector.WithTracesToTraces(createTraces, metadata.TracesToTracesStability),
		xconnector.WithProfilesToProfiles(createProfiles, metadata.ProfilesToProfilesStability),
	)
}

func createDefaultConfig() component.Config {
	return &Config{RouteConfig: rules.RouteConfig{ErrorMode: ottl.IgnoreError}}
}

func createMetrics(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Metrics) (connector.Metrics, error) {
	r, err := newRouter(set, cfg.(*Config), next, consumer.Metrics.ConsumeMetrics)
	if err != nil {
		return nil, err
	}
	return struct {
		*router[pmetric.Metrics]
		consumer.ConsumeMetricsFunc
	}{r, r.consume}, nil
}

func createLogs(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Logs) (connector.Logs, error) {
	r, err := newRouter(set, cfg.(*Config), next, consumer.Logs.ConsumeLogs)
	if err != nil {
		return nil, err
	}
	return struct {
		*router[plog.Logs]
		consumer.ConsumeLogsFunc
	}{r, r.consume}, nil
}

func createTraces(_ context.Context, set connector.Settings, cfg component.Config, next consumer.Traces) (connector.Traces, error) {
	r, err := newRouter(set, cfg.(*Config), next, consumer.Traces.ConsumeTraces)
	if err != nil {
		return nil, err
	}
	return struct {
		*router[ptrace.Traces]
		consumer.ConsumeTracesFunc
	}{r, r.consume}, nil
}

func createProfiles(_ context.Context, set connector.Settings, cfg component.Config, next xconsumer.Profiles) (xconnector.Profiles, error) {
	r, err := newRouter(set, cfg.(*Config), next, xconsumer.Profiles.ConsumeProfiles)
	if err != nil {
		return nil, err
	}
	return struct {
		*router[pprofile.Profiles]
		xconsumer.ConsumeProfilesFunc
	}{r, r.consume}, nil
}
