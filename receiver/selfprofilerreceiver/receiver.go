// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v7"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
)

const (
	firstRetry, lastRetry = time.Second, time.Minute
	// shutdownGrace lets the snapshot in flight arrive, so that a restart does not send it again.
	shutdownGrace = 5 * time.Second
)

// forwarder is the receiver. Its one goroutine owns all that is below done.
type forwarder struct {
	set       receiver.Settings
	cfg       *Config
	next      xconsumer.Profiles
	obsreport *receiverhelper.ObsReport
	telemetry *metadata.TelemetryBuilder

	// stop ends the loop between snapshots, and abort in the middle of one.
	stop, abort context.CancelFunc
	done        chan struct{}

	checkpoint *checkpoint
	// finished holds the runs that are over and sent, and so need no more reading.
	finished map[string]bool
	// handled holds the files that are dealt with, of snapshots that are not, and the outcome they carried.
	handled map[string]profilestore.Outcome
	// skipLogged is when a skipped file was last logged.
	skipLogged time.Time
	standby    bool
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
	return &forwarder{
		set: set, cfg: cfg, next: next, obsreport: obsreport, telemetry: telemetry,
		checkpoint: newCheckpoint(path), finished: map[string]bool{}, handled: map[string]profilestore.Outcome{},
	}, nil
}

func (f *forwarder) Start(_ context.Context, host component.Host) error {
	sending, abort := context.WithCancel(context.Background())
	running, stop := context.WithCancel(sending)
	f.stop, f.abort, f.done = stop, abort, make(chan struct{})
	go func() {
		defer close(f.done)
		defer f.checkpoint.release()
		f.loop(running, sending, host)
	}()
	return nil
}

func (f *forwarder) Shutdown(ctx context.Context) error {
	defer f.telemetry.Shutdown()
	if f.done == nil {
		return nil
	}
	f.stop()
	grace, cancel := context.WithTimeout(ctx, shutdownGrace)
	defer cancel()
	select {
	case <-f.done:
	case <-grace.Done():
	}
	f.abort()
	<-f.done
	return nil
}

func (f *forwarder) loop(running, sending context.Context, host component.Host) {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval = firstRetry, lastRetry
	var failing, unsaved bool
	for {
		passErr := f.pass(running, sending)
		saveErr := f.checkpoint.save()
		if running.Err() != nil {
			return
		}
		if passErr != nil && !failing {
			f.set.Logger.Warn("Snapshots cannot be forwarded. They stay on disk, and will be tried again.", zap.Error(passErr))
		} else if passErr == nil && failing {
			f.set.Logger.Info("Snapshots are being forwarded again.")
		}
		if saveErr != nil {
			saveErr = fmt.Errorf("checkpoint_file %q: %w", f.checkpoint.path, saveErr)
			if !unsaved {
				f.set.Logger.Warn("The checkpoint cannot be saved, so a restart will send snapshots again.", zap.Error(saveErr))
			}
		}
		if err := errors.Join(passErr, saveErr); err != nil && !failing && !unsaved {
			componentstatus.ReportStatus(host, componentstatus.NewRecoverableErrorEvent(err))
		} else if err == nil && (failing || unsaved) {
			componentstatus.ReportStatus(host, componentstatus.NewEvent(componentstatus.StatusOK))
		}
		failing, unsaved = passErr != nil, saveErr != nil

		wait := f.cfg.PollInterval
		if errors.Is(passErr, errPipeline) {
			wait = retry.NextBackOff()
		} else {
			retry.Reset()
		}
		select {
		case <-running.Done():
			return
		case <-time.After(wait):
		}
	}
}
