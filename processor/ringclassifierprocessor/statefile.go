// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/processor"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/internal/rules/health"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/persist"
)

const (
	// maxRetryWait bounds the back-off. Each try reads the whole file.
	maxRetryWait = time.Minute
	// diskWait is how long Start and Shutdown wait for the disk, and how long a call takes before it counts as stalled.
	diskWait = 4 * time.Second
)

var errStalled = fmt.Errorf("the disk has not answered for %s", diskWait)

// stateFile keeps the file in step with the classifier, on a goroutine of its own.
// Whatever goes wrong with it, the classifier goes on from memory.
type stateFile struct {
	cfg        StateConfig
	classifier *persist.Classifier
	logger     *zap.Logger
	features   *features
	// saveFault is active while nothing is being saved.
	saveFault *health.Fault

	// Only the goroutine uses these.
	path      *pathLock
	store     *ringstore.Store
	restored  bool
	retryWait time.Duration
	retryAt   time.Time

	// releaseStart lets openStateFile return. It may be called many times.
	releaseStart func()
	// stopping asks for the last flush, and abandoned means that nobody waits for it any longer.
	stopping, abandoned, stopped chan struct{}

	size, errors atomic.Int64
	synced       *atomic.Pointer[time.Time]
}

// openStateFile loads the state before it returns, so that the first scrape has it.
// If the disk stalls, it returns without, and the state is merged in when it comes.
func openStateFile(ctx context.Context, set processor.Settings, cfg StateConfig, classifier *persist.Classifier, features *features, saveFault *health.Fault) *stateFile {
	released := make(chan struct{})
	s := &stateFile{
		cfg:          cfg,
		classifier:   classifier,
		logger:       set.Logger,
		features:     features,
		saveFault:    saveFault,
		path:         usePathLock(cfg.Path),
		synced:       lastSavedBy(set.ID, cfg.Path),
		releaseStart: sync.OnceFunc(func() { close(released) }),
		stopping:     make(chan struct{}),
		abandoned:    make(chan struct{}),
		stopped:      make(chan struct{}),
	}
	go s.run()
	select {
	case <-released:
	case <-ctx.Done():
	}
	return s
}

func (s *stateFile) run() {
	defer close(s.stopped)
	defer s.path.discard()
	defer s.releaseStart()
	defer s.features.saving.stopOnPanic()
	defer s.closeStore()

	finished := s.step(s.open)
	s.releaseStart()
	ticker := time.NewTicker(s.cfg.FlushInterval)
	defer ticker.Stop()
	for !finished {
		select {
		case <-ticker.C:
		case <-s.stopping:
		}
		finished = s.step(func() { s.flush(false) })
	}
}

// step does some work under the lock of the path, and reports whether the goroutine should
// end. The last flush comes under the same lock, so that a successor finds the file free.
func (s *stateFile) step(work func()) (finished bool) {
	locked := false
	s.watch(func() { locked = s.path.lock(s.abandoned) })
	if !locked {
		return true
	}
	defer s.path.unlock()
	// After a panic in classifying, the memory is in doubt, and is no longer saved.
	if s.features.classifying.off.Load() {
		s.closeStore()
		return true
	}
	work()
	select {
	case <-s.stopping:
		s.flush(true)
		s.closeStore()
		return true
	default:
		return false
	}
}

// watch makes a call that waits for the disk, and reports a stall while the call lasts.
func (s *stateFile) watch(call func()) {
	timer := time.AfterFunc(diskWait, func() {
		defer s.releaseStart()
		defer s.features.saving.stopOnPanic()
		s.reportFailure("stall", errStalled)
	})
	defer timer.Stop()
	call()
}

// close writes everything. If the disk is too slow, the writing goes on in the background.
func (s *stateFile) close(ctx context.Context) {
	close(s.stopping)
	ctx, cancel := context.WithTimeoutCause(ctx, diskWait, fmt.Errorf("the disk has not finished in %s", diskWait))
	defer cancel()
	select {
	case <-s.stopped:
	case <-ctx.Done():
		close(s.abandoned)
		s.logger.Warn("Shutting down before the ring state is written", zap.String("path", s.cfg.Path), zap.Error(context.Cause(ctx)))
	}
}

func (s *stateFile) open() {
	var contents *ringstore.Contents
	var err error
	s.watch(func() { s.store, contents, err = ringstore.Open(s.cfg.Path, s.cfg.MaxEntries) })
	// A file that cannot be written still gives the state to start from, but is not merged in again at each retry.
	if contents != nil && (err == nil || !s.restored) {
		if contents.Damage != nil && err == nil {
			s.errors.Add(1)
			s.logger.Warn("The ring state file is damaged. Going on with the records that can be read; the file is kept with the suffix "+ringstore.DamagedSuffix,
				zap.String("path", s.cfg.Path), zap.Int("processes_read", len(contents.Processes)), zap.Error(contents.Damage))
		}
		s.classifier.Restore(contents)
		s.restored = true
	}
	if err == nil {
		err = s.measure()
	}
	if err != nil {
		s.fail(err)
	}
}

func (s *stateFile) measure() (err error) {
	var size int64
	s.watch(func() { size, err = s.store.Size() })
	s.size.Store(size)
	return err
}

func (s *stateFile) write(changes *ringstore.Changes) (err error) {
	s.watch(func() { err = s.store.Write(changes) })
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
		// This only empties the queue. Once the file opens, Restore queues everything anew.
		_ = s.classifier.Flush(false, func(*ringstore.Changes) error { return nil })
		return
	}

	began := time.Now()
	err := s.classifier.Flush(last, s.write)
	if err == nil {
		err = s.measure()
	}
	if err != nil {
		s.fail(err)
		return
	}
	s.synced.Store(&began)
	s.retryWait = 0
	s.saveFault.End(0, func() { s.logger.Info("Ring state is being saved again", zap.String("path", s.cfg.Path)) })
}

func (s *stateFile) fail(err error) {
	s.closeStore()
	s.retryAt = time.Now().Add(s.retryWait)
	s.retryWait = min(max(2*s.retryWait, s.cfg.FlushInterval), maxRetryWait)
	s.reportFailure("error", err)
}

// reportFailure counts every failure, but logs only the first of each kind in a row.
func (s *stateFile) reportFailure(kind string, err error) {
	s.errors.Add(1)
	s.saveFault.Fail(kind, err, func() {
		s.logger.Warn("Cannot save ring state. Classifying from memory, and trying again", zap.String("path", s.cfg.Path), zap.Error(err))
	})
}

func (s *stateFile) closeStore() {
	store := s.store
	if store == nil {
		return
	}
	s.store = nil
	var err error
	s.watch(func() { err = store.Close() })
	if err != nil {
		s.logger.Warn("Cannot close the ring state file", zap.String("path", s.cfg.Path), zap.Error(err))
	}
}
