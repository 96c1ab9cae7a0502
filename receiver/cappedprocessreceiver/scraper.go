// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
)

// stallTime is how long a scan may take before it is reported as stalled. One of 470,000 processes takes a few seconds.
const stallTime = 30 * time.Second

var (
	errStalled   = fmt.Errorf("a scrape has not returned in %s", stallTime)
	errAbandoned = errors.New("the scrape was abandoned")
)

// processScraper is the Collector's shell around a scanner. The controller never overlaps its calls.
type processScraper struct {
	cfg       *Config
	set       receiver.Settings
	logger    *zap.Logger
	emitter   *emitter
	telemetry *telemetry
	host      component.Host

	scanner   *scanner // nil once it has been abandoned
	always    []*nameList
	abandoned chan struct{}

	sent    sentSeries
	failing bool   // the status is an error
	failure string // the error that the controller logged last, until a scrape succeeds
}

func newScraper(cfg *Config, set receiver.Settings) (*processScraper, error) {
	policy, always, err := cfg.policy()
	if err != nil {
		return nil, err
	}
	telemetry, err := newTelemetry(set)
	if err != nil {
		return nil, err
	}
	return &processScraper{
		cfg:       cfg,
		set:       set,
		logger:    set.Logger,
		emitter:   newEmitter(cfg, set),
		telemetry: telemetry,
		scanner:   &scanner{cfg: cfg, policy: policy, logger: set.Logger},
		always:    always,
		abandoned: make(chan struct{}),
	}, nil
}

// Start opens nothing: an error from here would end the collector.
func (s *processScraper) Start(_ context.Context, host component.Host) error {
	s.host = host
	if names := s.cfg.unavailable(runtime.GOOS); len(names) > 0 {
		s.logger.Warn("This system does not have some of the enabled metrics", zap.Strings("metrics", names))
	}
	return nil
}

// abandon makes a call of ScrapeMetrics return without its scan. Any goroutine may call it, once.
func (s *processScraper) abandon() { close(s.abandoned) }

func (s *processScraper) Shutdown(context.Context) error {
	s.telemetry.builder.Shutdown()
	if s.scanner != nil {
		s.scanner.close()
	}
	return nil
}

func (s *processScraper) ScrapeMetrics(ctx context.Context) (pmetric.Metrics, error) {
	var md pmetric.Metrics
	err := catchPanic(func() error {
		now := time.Now()
		report, err := s.scan(ctx, now)
		if err != nil {
			return err
		}
		s.telemetry.record(ctx, report)
		// A scan that has not reached every process cannot tell what matches none.
		if !report.TimedOut || report.Unread == 0 {
			s.telemetry.recordAlways(ctx, s.always)
		}
		report.Ended = s.sent.withRefused(report.Ended, report.Rows)
		md = s.emitter.emit(report, now)
		s.sent.live, s.sent.at = report.Live(), now
		return nil
	})
	if err != nil {
		return s.handleFailure(ctx, err)
	}
	if s.failure != "" {
		s.failure = ""
		s.logger.Info("Processes can be read again")
	}
	if s.failing {
		s.failing = false
		componentstatus.ReportStatus(s.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
	return md, nil
}

// scan runs the scanner in a goroutine of its own, because a read can block in the kernel, where nothing cancels it.
func (s *processScraper) scan(ctx context.Context, now time.Time) (*census.Report, error) {
	scanner := s.scanner
	var report *census.Report
	done := make(chan error)
	go func() {
		err := catchPanic(func() (err error) {
			report, err = scanner.scan(ctx, now)
			return err
		})
		select {
		case done <- err:
		case <-s.abandoned:
			scanner.close()
		}
	}()
	stalled := time.NewTimer(stallTime)
	defer stalled.Stop()
	for {
		select {
		case err := <-done:
			return report, err
		case <-stalled.C:
			s.reportFailure(ctx, errStalled)
			s.telemetry.logOnce(zap.ErrorLevel, "A read below root_path does not return. No processes are reported until it does", zap.Error(errStalled))
		case <-s.abandoned:
			s.scanner = nil
			return nil, errAbandoned
		}
	}
}

func (s *processScraper) handleFailure(ctx context.Context, err error) (pmetric.Metrics, error) {
	if errors.Is(err, errAbandoned) {
		s.logger.Warn("Shutting down without the scrape in progress, which has not returned. A read below root_path may be stalled", zap.Duration("waited", shutdownWait))
		return pmetric.NewMetrics(), nil
	}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		s.reportPanic(ctx, panicked)
		// The panic may have left either half changed.
		s.scanner.census = nil
		s.emitter = newEmitter(s.cfg, s.set)
		return s.endSeries(ctx), nil
	}
	s.reportFailure(ctx, err)
	// The controller logs every error that it gets.
	if err.Error() == s.failure {
		return pmetric.NewMetrics(), nil
	}
	s.failure = err.Error()
	return pmetric.NewMetrics(), err
}

func (s *processScraper) reportFailure(ctx context.Context, err error) {
	s.telemetry.failed(ctx)
	if !s.failing {
		s.failing = true
		componentstatus.ReportStatus(s.host, componentstatus.NewRecoverableErrorEvent(err))
	}
}

func (s *processScraper) reportPanic(ctx context.Context, err *panicError) {
	s.reportFailure(ctx, err)
	s.telemetry.logOnce(zap.ErrorLevel, "A scrape panicked, and the next one starts afresh. Please report this bug", zap.Error(err), zap.ByteString("stack", err.stack))
}

// endSeries returns a marker for every live series.
func (s *processScraper) endSeries(ctx context.Context) pmetric.Metrics {
	// Prometheus keeps milliseconds, and refuses two samples of a series at one time.
	// So a marker stays a millisecond away from the last scrape and from the next.
	time.Sleep(time.Until(s.sent.at.Add(2 * time.Millisecond)))
	md := pmetric.NewMetrics()
	err := catchPanic(func() error {
		md = s.emitter.end(s.sent.withRefused(s.sent.live, nil), time.Now().Add(-time.Millisecond))
		return nil
	})
	if panicked, ok := errors.AsType[*panicError](err); ok {
		s.reportPanic(ctx, panicked)
	}
	s.sent.live = nil
	return md
}
