// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/health"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
)

const (
	minRetryWait = time.Second
	maxRetryWait = time.Minute
	// shutdownGrace lets the request in flight arrive, so that a restart does not send it again.
	shutdownGrace = 3 * time.Second
	// abortGrace lets the goroutine save the checkpoint after its request is canceled.
	abortGrace = time.Second
)

// forwarder is the receiver. The fields after done belong to its one goroutine.
type forwarder struct {
	set       receiver.Settings
	cfg       *Config
	next      xconsumer.Profiles
	obsreport *receiverhelper.ObsReport
	telemetry *metadata.TelemetryBuilder
	health    *health.Tracker

	// stop ends the loop between requests, and abort in the middle of one.
	stop, abort context.CancelFunc
	done        chan struct{}

	checkpoint *checkpoint
	planner    *planner
	backoff    *backoff.ExponentialBackOff
	// retryAt is when the files that failed are tried again. It is zero if none did.
	retryAt time.Time
	// outage says that a new file has failed, and that the pipeline has accepted nothing in that pass or since.
	outage bool
	// skipLogged is when a skipped file was last logged.
	skipLogged time.Time
	// standby says that another receiver holds the checkpoint.
	standby bool
	// stopStallWatch is set by beginDiskWork.
	stopStallWatch func()
}

func newForwarder(set receiver.Settings, cfg *Config, next xconsumer.Profiles) (*forwarder, error) {
	obsreport, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: set.ID, Transport: "file", ReceiverCreateSettings: set})
	if err != nil {
		return nil, err
	}
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	path := cfg.CheckpointFile
	if path == "" {
		path = filepath.Join(cfg.Directory, "checkpoint-"+url.QueryEscape(set.ID.String())+".json")
	}
	checkpoint := newCheckpoint(path)
	retries := backoff.NewExponentialBackOff()
	retries.InitialInterval = minRetryWait
	retries.MaxInterval = maxRetryWait
	return &forwarder{
		set: set, cfg: cfg, next: next, obsreport: obsreport, telemetry: telemetry,
		health: health.NewTracker(set.Logger, 0), checkpoint: checkpoint, planner: newPlanner(cfg.Profiles, checkpoint), backoff: retries,
	}, nil
}

// Start does not touch the disk, so it never waits for it.
func (f *forwarder) Start(_ context.Context, host component.Host) error {
	sending, abort := context.WithCancel(context.Background())
	running, stop := context.WithCancel(sending)
	f.stop = stop
	f.abort = abort
	f.done = make(chan struct{})
	f.health.ReportTo(host)
	go func() {
		defer close(f.done)
		defer f.checkpoint.release()
		f.containPanic(func() { f.loop(running, sending) })
		// After a panic, this records which file was being sent.
		f.containPanic(f.saveCheckpoint)
	}()
	return nil
}

func (f *forwarder) Shutdown(ctx context.Context) error {
	defer f.telemetry.Shutdown()
	if f.done == nil {
		return nil
	}
	// Stopping makes the request in flight fail, which is no fault.
	f.health.Close()
	f.stop()
	select {
	case <-f.done:
	case <-ctx.Done():
	case <-time.After(shutdownGrace):
	}
	f.abort()
	select {
	case <-f.done:
	case <-time.After(abortGrace):
		// The goroutine keeps the checkpoint's lock, so the receiver after a reload waits for it.
		f.set.Logger.Warn("The disk or the pipeline is stalled. Shutdown goes on without waiting for it.", zap.String("directory", f.cfg.Directory))
	}
	return nil
}

func (f *forwarder) loop(running, sending context.Context) {
	for running.Err() == nil {
		if f.poll(running, sending) {
			continue
		}
		wait := f.cfg.PollInterval
		if untilRetry := time.Until(f.retryAt); untilRetry > 0 {
			wait = min(wait, untilRetry)
		}
		select {
		case <-running.Done():
		case <-time.After(wait):
		}
	}
}

// poll looks at the directory once and sends what is due. It reports whether that made progress.
func (f *forwarder) poll(running, sending context.Context) bool {
	f.beginDiskWork()
	defer f.endDiskWork()
	store, err := profilestore.Open(f.cfg.Directory)
	if err != nil {
		f.health.Record(forwardFault, fmt.Errorf("'directory': %w", err))
		return false
	}
	defer store.Close()
	if !f.claimCheckpoint() {
		return false
	}

	plan, planErr := f.planner.plan(store)
	f.telemetry.SelfprofilerReceiverPendingSnapshots.Record(sending, plan.pending)
	hasNew := slices.ContainsFunc(plan.queues, (*queue).hasNew)
	if time.Now().Before(f.retryAt) && !hasNew {
		return false
	}
	p := pass{forwarder: f, store: store, running: running, sending: sending}
	p.run(plan)
	f.saveCheckpoint()
	f.health.Record(forwardFault, errors.Join(p.failure, planErr))
	f.scheduleRetry(&p, hasNew)
	return p.progressed
}

// scheduleRetry decides when the files that failed in a pass are tried again, and from which file on.
func (f *forwarder) scheduleRetry(p *pass, hadNew bool) {
	switch {
	case p.accepted && f.outage:
		// During the outage the retries moved on to ever older files, which the backend may refuse for their age.
		f.planner.retryFromNewest()
		f.outage = false
	case !p.accepted && p.failure != nil && hadNew:
		f.outage = true
	}
	if p.accepted || p.failure == nil {
		f.backoff.Reset()
	}
	f.retryAt = time.Time{}
	if p.failure != nil {
		f.retryAt = time.Now().Add(f.backoff.NextBackOff())
	}
}

// claimCheckpoint reports whether this receiver is the one to send, and if so loads the checkpoint.
func (f *forwarder) claimCheckpoint() bool {
	file := zap.String("checkpoint_file", f.checkpoint.path)
	wasStandby := f.standby
	f.standby = !f.checkpoint.claim()
	if f.standby {
		if !wasStandby {
			f.set.Logger.Info("Another receiver holds this checkpoint. This one takes over when that one ends.", file)
		}
		return false
	}
	if err := f.checkpoint.load(); err != nil {
		f.set.Logger.Warn("The checkpoint cannot be read, so every snapshot is sent again.", file, zap.Error(err))
	}
	return true
}

func (f *forwarder) saveCheckpoint() {
	f.health.Record(checkpointFault, f.checkpoint.save())
}
