// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// processScraper is the Collector's shell around a census. The controller never overlaps its calls.
type processScraper struct {
	cfg       *Config
	policy    census.Policy
	logger    *zap.Logger
	emitter   *emitter
	telemetry *telemetry
	host      component.Host

	source  source.Source // nil until it has opened
	census  *census.Census
	last    time.Time // of the last scrape that succeeded
	failure string    // of the last scrape
}

func newScraper(cfg *Config, set receiver.Settings) (*processScraper, error) {
	policy, err := cfg.policy()
	if err != nil {
		return nil, err
	}
	telemetry, err := newTelemetry(set)
	if err != nil {
		return nil, err
	}
	return &processScraper{cfg: cfg, policy: policy, logger: set.Logger, emitter: newEmitter(cfg, set), telemetry: telemetry}, nil
}

// Start opens nothing: an error from here would end the collector.
func (s *processScraper) Start(_ context.Context, host component.Host) error {
	s.host = host
	if names := s.cfg.unavailable(runtime.GOOS); len(names) > 0 {
		s.logger.Warn("This system does not have some of the enabled metrics", zap.Strings("metrics", names))
	}
	return nil
}

func (s *processScraper) Shutdown(context.Context) error {
	s.telemetry.builder.Shutdown()
	if s.source != nil {
		_ = s.source.Close() // It was only read.
		s.source = nil
	}
	return nil
}

func (s *processScraper) ScrapeMetrics(ctx context.Context) (pmetric.Metrics, error) {
	now := time.Now()
	report, err := s.scrape(ctx, now)
	if err != nil {
		s.telemetry.failed(ctx)
		// The controller logs every error that it gets.
		if err.Error() == s.failure {
			return pmetric.NewMetrics(), nil
		}
		s.failure = err.Error()
		componentstatus.ReportStatus(s.host, componentstatus.NewRecoverableErrorEvent(err))
		return pmetric.NewMetrics(), err
	}
	if s.failure != "" {
		s.failure = ""
		s.logger.Info("Processes can be read again")
		componentstatus.ReportStatus(s.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
	s.last = now
	s.telemetry.record(ctx, report)
	return s.emitter.emit(report, now), nil
}

func (s *processScraper) scrape(ctx context.Context, now time.Time) (*census.Report, error) {
	if s.source == nil {
		src, err := openSource(s.cfg.RootPath, s.logger)
		if err != nil {
			return nil, err
		}
		s.source, s.census, s.last = src, census.New(s.policy, src), now
	}
	if timeout := s.cfg.ControllerConfig.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	return s.census.Scrape(ctx, now, now.Sub(s.last))
}
