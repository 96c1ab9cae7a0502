// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/scraper/scraperhelper"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/metadata"
)

// NewFactory returns the factory of the cappedprocess receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(metadata.Type, createDefaultConfig, receiver.WithMetrics(createMetrics, metadata.MetricsStability))
}

func createDefaultConfig() component.Config {
	return &Config{
		ControllerConfig:     scraperhelper.NewDefaultControllerConfig(),
		MetricsBuilderConfig: metadata.NewDefaultMetricsBuilderConfig(),
		MaxProcesses:         100,
		MaxGroups:            50,
		GroupBy:              []string{"process.executable.name"},
		StaleMarkers:         true,
		CommandLine:          CommandLineConfig{MaxLength: 1024},
	}
}

func createMetrics(_ context.Context, set receiver.Settings, config component.Config, next consumer.Metrics) (receiver.Metrics, error) {
	cfg := config.(*Config)
	s, err := newScraper(cfg, set)
	if err != nil {
		return nil, err
	}
	// The scraper applies the timeout itself. The controller would hand the
	// expired context to the pipeline, which would drop what a late scrape has.
	controller := cfg.ControllerConfig
	controller.Timeout = 0
	return scraperhelper.NewMetricsController(&controller, set, next, scraperhelper.AddMetricsScraper(metadata.Type, s))
}
