// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
)

// stallTime is how long a scan may take before it is reported as stalled. A scan of 470,000 processes takes a few seconds.
const stallTime = 30 * time.Second

var (
	errStalled   = fmt.Errorf("a scrape has not returned in %s", stallTime)
	errAbandoned = errors.New("the scrape was abandoned")
)

// processScraper adapts a scanner to the Collector's scraper interface. The controller calls one method at a time.
type processScraper struct {
	cfg       *Config
	set       receiver.Settings
	logger    *zap.Logger
	emitter   *emitter
	telemetry *telemetry
	health    *health

	scanner   *scanner // nil once it has been abandoned
	lists     matchLists
	abandoned chan struct{}
	// stopping is set at shutdown. An older controller may start further scrapes if one ran over its interval,
	// and a pipeline that waits for a dead backend would hold up the shutdown once more for each.
	stopping atomic.Bool

	sent sentSeries
}

func newScraper(cfg *Config, set receiver.Settings) (*processScraper, error) {
	policy, lists, err := cfg.policy()
	if err != nil {
		return nil, err
	}
	health := newHealth(set.Logger)
	telemetry, err := newTelemetry(set, health)
	if err != nil {
		return nil, err
	}
	return &processScraper{
		cfg:       cfg,
		set:       set,
		logger:    set.Logger,
		emitter:   newEmitter(cfg, set),
		telemetry: telemetry,
		health:    health,
		scanner:   &scanner{cfg: cfg, policy: policy, logger: set.Logger},
		lists:     lists,
		abandoned: make(chan struct{}),
	}, nil
}

// Start opens nothing, because an error from it would end the collector. The first scrape opens the source.
func (s *processScraper) Start(_ context.Context, host component.Host) error {
	s.health.host = host
	if names := s.cfg.unavailable(runtime.GOOS); len(names) > 0 {
		s.logger.Warn("This system does not have some of the enabled metrics", zap.Strings("metrics", names))
	}
	return nil
}

// abandon makes a call of ScrapeMetrics return without its scan. It may be called once, from any goroutine.
func (s *processScraper) abandon() { close(s.abandoned) }

func (s *processScraper) Shutdown(context.Context) error {
	s.telemetry.builder.Shutdown()
	if s.scanner != nil {
		s.scanner.close()
	}
	return nil
}

func (s *processScraper) ScrapeMetrics(ctx context.Context) (pmetric.Metrics, error) {
	if s.stopping.Load() {
		return pmetric.NewMetrics(), nil
	}
	var md pmetric.Metrics
	err := catchPanic(func() error {
		now := time.Now()
		report, err := s.scan(ctx, now)
		if err != nil {
			return err
		}
		s.telemetry.record(ctx, report)
		// An entry of a list may match a process that no scan has reached yet.
		if !report.TimedOut || report.Unread == 0 {
			s.telemetry.recordAlways(ctx, s.lists.always)
			s.telemetry.recordServices(ctx, s.lists.services)
		}
		report.Ended = s.sent.withRefused(report.Ended, report.Rows)
		md = s.emitter.emit(report, now)
		s.sent.live = report.Live()
		s.sent.at = now
		return nil
	})
	if err != nil {
		return s.handleFailure(ctx, err)
	}
	s.health.succeed()
	return md, nil
}

// scan runs the scanner in a goroutine of its own, because a read can block in the kernel, where nothing cancels it.
func (s *processScraper) scan(ctx context.Context, now time.Time) (*census.Report, error) {
	scanner := s.scanner
	if scanner == nil {
		return nil, errAbandoned
	}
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
			s.health.logOnce(zap.ErrorLevel, "A read below 'root_path' does not return. No processes are reported until it does", zap.Error(errStalled))
		case <-s.abandoned:
			s.scanner = nil
			s.logger.Warn("Shutting down without the scrape in progress, which has not returned. A read below 'root_path' may be stalled", zap.Duration("waited", shutdownWait))
			return nil, errAbandoned
		}
	}
}

func (s *processScraper) handleFailure(ctx context.Context, err error) (pmetric.Metrics, error) {
	if errors.Is(err, errAbandoned) {
		return pmetric.NewMetrics(), nil
	}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		s.reportPanic(ctx, panicked)
		// The panic may have interrupted a change to the census or to the emitter, so both are replaced.
		s.scanner.census = nil
		s.emitter = newEmitter(s.cfg, s.set)
		return s.endSeries(ctx), nil
	}
	s.reportFailure(ctx, err)
	// The controller logs every error that it gets, so it does not get the same one twice in a row.
	if !s.health.isNew(err) {
		return pmetric.NewMetrics(), nil
	}
	return pmetric.NewMetrics(), err
}

func (s *processScraper) reportFailure(ctx context.Context, err error) {
	s.telemetry.failed(ctx)
	s.health.fail(err)
}

func (s *processScraper) reportPanic(ctx context.Context, err *panicError) {
	s.reportFailure(ctx, err)
	s.health.logOnce(zap.ErrorLevel, "A scrape panicked, and the next one starts afresh. Please report this bug", zap.Error(err), zap.ByteString("stack", err.stack))
}

// endSeries returns a marker for every live series.
func (s *processScraper) endSeries(ctx context.Context) pmetric.Metrics {
	// Prometheus keeps milliseconds, and refuses two samples of a series at one time.
	// So a marker stays a millisecond away from the last scrape and from the next.
	time.Sleep(time.Until(s.sent.at.Add(2 * time.Millisecond)))
	md := pmetric.NewMetrics()
	err := catchPanic(func() error {
		md = s.emitter.staleMarkers(s.sent.withRefused(s.sent.live, nil), time.Now().Add(-time.Millisecond))
		return nil
	})
	if panicked, ok := errors.AsType[*panicError](err); ok {
		s.reportPanic(ctx, panicked)
	}
	s.sent.live = nil
	return md
}
