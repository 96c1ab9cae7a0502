// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

// maxRetryWait bounds the back-off. Each try reads the whole file.
const maxRetryWait = time.Minute

// stateFile keeps the file in step with the classifier, in the background.
// Whatever goes wrong with it, the classifier goes on from memory.
type stateFile struct {
	cfg        StateConfig
	classifier *policy.Classifier
	logger     *zap.Logger

	// Only the flushing goroutine uses these, once it runs.
	store     *ringstore.Store
	restored  bool
	retryWait time.Duration
	retryAt   time.Time

	stopping, stopped chan struct{}

	size, errors atomic.Int64
	synced       atomic.Pointer[time.Time]

	// mu guards the status.
	mu      sync.Mutex
	hosts   map[*user]component.Host
	failure error
}

// openStateFile loads the state before it returns, so that the first scrape has it.
func openStateFile(cfg StateConfig, classifier *policy.Classifier, logger *zap.Logger) *stateFile {
	s := &stateFile{
		cfg: cfg, classifier: classifier, logger: logger,
		stopping: make(chan struct{}), stopped: make(chan struct{}),
		hosts: map[*user]component.Host{},
	}
	s.synced.Store(new(time.Now()))
	s.open()
	go s.run()
	return s
}

func (s *stateFile) run() {
	defer close(s.stopped)
	ticker := time.NewTicker(s.cfg.FlushInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.flush(false)
		case <-s.stopping:
			s.flush(true)
			s.closeStore()
			return
		}
	}
}

// close writes everything. A stuck disk holds it up only until ctx ends.
func (s *stateFile) close(ctx context.Context) {
	close(s.stopping)
	select {
	case <-s.stopped:
	case <-ctx.Done():
		s.logger.Warn("Shutting down before the ring state is written", zap.String("path", s.cfg.Path), zap.Error(ctx.Err()))
	}
}

func (s *stateFile) open() {
	store, contents, err := ringstore.Open(s.cfg.Path)
	// Even a file that cannot be written is worth starting from, once.
	if contents != nil && (err == nil || !s.restored) {
		if contents.Damage != nil {
			s.errors.Add(1)
			s.logger.Warn("The ring state file is damaged. Going on with the records that can be read; the file is kept with the suffix "+ringstore.DamagedSuffix,
				zap.String("path", s.cfg.Path), zap.Int("processes_read", len(contents.Processes)), zap.Error(contents.Damage))
		}
		s.classifier.Restore(contents)
		s.restored = true
	}
	if s.store = store; err == nil {
		err = s.measure()
	}
	if err != nil {
		s.fail(err)
	}
}

func (s *stateFile) measure() error {
	size, err := s.store.Size()
	s.size.Store(size)
	return err
}

func (s *stateFile) flush(last bool) {
	if s.store != nil {
		if err := s.measure(); err != nil {
			s.fail(err)
		}
	}
	if s.store == nil && (last || !time.Now().Before(s.retryAt)) {
		s.open()
	}
	if s.store == nil {
		// Opening the file will queue everything anew.
		_ = s.classifier.Flush(false, func(*ringstore.Changes) error { return nil })
		return
	}

	began := time.Now()
	err := s.classifier.Flush(last, s.store.Write)
	if err == nil {
		err = s.measure()
	}
	if err != nil {
		s.fail(err)
		return
	}
	s.synced.Store(&began)
	s.retryWait = 0
	s.setStatus(nil)
}

func (s *stateFile) fail(err error) {
	s.errors.Add(1)
	s.closeStore()
	s.retryAt = time.Now().Add(s.retryWait)
	s.retryWait = min(max(2*s.retryWait, s.cfg.FlushInterval), maxRetryWait)
	s.setStatus(err)
}

func (s *stateFile) closeStore() {
	if s.store == nil {
		return
	}
	if err := s.store.Close(); err != nil {
		s.logger.Warn("Cannot close the ring state file", zap.String("path", s.cfg.Path), zap.Error(err))
	}
	s.store = nil
}

// setStatus logs and reports when a failure begins and when it ends.
func (s *stateFile) setStatus(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if (err == nil) == (s.failure == nil) {
		return
	}
	if s.failure = err; err != nil {
		s.logger.Warn("Cannot save ring state. Classifying from memory, and trying again", zap.String("path", s.cfg.Path), zap.Error(err))
	} else {
		s.logger.Info("Ring state is being saved again", zap.String("path", s.cfg.Path))
	}
	for _, host := range s.hosts {
		s.report(host)
	}
}

func (s *stateFile) report(host component.Host) {
	if s.failure != nil {
		componentstatus.ReportStatus(host, componentstatus.NewRecoverableErrorEvent(s.failure))
	} else {
		componentstatus.ReportStatus(host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}

// join adds a pipeline to those that are told the status.
func (s *stateFile) join(u *user, host component.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hosts[u] = host; s.failure != nil {
		s.report(host)
	}
}

// leave returns how many pipelines remain.
func (s *stateFile) leave(u *user) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.hosts, u)
	return len(s.hosts)
}
