// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// scanner is the part of a scrape that reads the host, and so may block. One goroutine uses it at a time.
type scanner struct {
	cfg    *Config
	policy census.Policy
	logger *zap.Logger

	source source.Source  // nil until it has opened
	census *census.Census // if nil, the next scan starts afresh
	last   time.Time      // when the last successful scan began
}

func (s *scanner) scan(ctx context.Context, now time.Time) (*census.Report, error) {
	if s.source == nil {
		src, err := openSource(s.cfg.RootPath, s.logger)
		if err != nil {
			return nil, err
		}
		s.source = src
	}
	if s.census == nil {
		s.census = census.New(s.policy, s.source)
		s.last = now
	}
	if timeout := s.cfg.ControllerConfig.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	report, err := s.census.Scrape(ctx, now, now.Sub(s.last))
	if err == nil {
		s.last = now
	}
	return report, err
}

func (s *scanner) close() {
	if s.source != nil {
		_ = s.source.Close() // Nothing was written, so an error loses nothing.
		s.source = nil
	}
}
