// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
)

var errPipeline = errors.New("the pipeline did not take it")

// pass sends what is left to send, until the pipeline fails or running ends.
func (f *forwarder) pass(running, sending context.Context) error {
	store, err := profilestore.Open(f.cfg.Directory)
	if err != nil {
		return fmt.Errorf("directory: %w", err)
	}
	defer store.Close()
	wasStandby := f.standby
	if f.standby = !f.checkpoint.claim(); f.standby {
		if !wasStandby {
			f.set.Logger.Info("Another receiver holds this checkpoint. This one takes over when that one ends.", zap.String("checkpoint_file", f.checkpoint.path))
		}
		return nil
	}
	if err = f.checkpoint.load(); err != nil {
		f.set.Logger.Warn("The checkpoint cannot be read, so every snapshot is sent again.", zap.String("checkpoint_file", f.checkpoint.path), zap.Error(err))
	}

	runs, readErr := f.unfinished(store)
	tasks := plan(runs, f.checkpoint.runs)
	pending := int64(len(tasks))
	f.telemetry.SelfprofilerReceiverPendingSnapshots.Record(sending, pending)
	// A run with a file that cannot be opened waits, and the others go on.
	stuck := map[string]bool{}
	for _, t := range tasks {
		if running.Err() != nil {
			return nil
		}
		if stuck[t.run.ID] {
			continue
		}
		if err = f.sendSnapshot(sending, store, t); errors.Is(err, errPipeline) {
			return err
		} else if err != nil {
			stuck[t.run.ID], readErr = true, err
			continue
		}
		f.checkpoint.advance(t)
		_ = f.checkpoint.save() // The loop tries again, and reports it.
		pending--
		f.telemetry.SelfprofilerReceiverPendingSnapshots.Record(sending, pending)
	}
	if len(stuck) == 0 {
		clear(f.handled) // Retention took the rest of those snapshots.
	}
	for _, run := range runs {
		if run.Outcome != profilestore.Running && !stuck[run.ID] {
			f.finished[run.ID] = true
		}
	}
	return readErr
}

// unfinished reads the runs that may have more to send. An error concerns some runs, and the rest are returned.
func (f *forwarder) unfinished(store *profilestore.Store) (runs []*profilestore.Run, failure error) {
	ids, err := store.RunIDs()
	if err != nil {
		return nil, fmt.Errorf("directory: %w", err)
	}
	f.checkpoint.keep(ids)
	finished := make(map[string]bool, len(f.finished))
	for _, id := range ids {
		if f.finished[id] {
			finished[id] = true
		} else if run, err := store.Run(id); err == nil {
			runs = append(runs, run)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failure = fmt.Errorf("%s: %w", id, err)
		}
	}
	f.finished = finished
	return runs, failure
}

func (f *forwarder) sendSnapshot(ctx context.Context, store *profilestore.Store, t task) error {
	for _, file := range t.snapshot.Profiles {
		if f.handled[file.Path] == t.run.Outcome || !slices.Contains(f.cfg.Profiles, string(file.Kind)) {
			continue
		}
		if err := f.sendFile(ctx, store, t, file); err != nil {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
		f.handled[file.Path] = t.run.Outcome
	}
	for _, file := range t.snapshot.Profiles {
		delete(f.handled, file.Path)
	}
	return nil
}

// sendFile fails only if another try may succeed.
func (f *forwarder) sendFile(ctx context.Context, store *profilestore.Store, t task, file profilestore.Profile) error {
	parsed, err := decode.Profile(store, file.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		f.skip(ctx, "deleted", file, err)
		return nil
	case errors.Is(err, decode.ErrDamaged):
		f.skip(ctx, "damaged", file, err)
		return nil
	case err != nil:
		return err
	}
	profiles, err := convert(parsed, t, file, f.set.BuildInfo.Version)
	if err != nil {
		f.skip(ctx, "damaged", file, err)
		return nil
	}
	samples := profiles.SampleCount()
	op := f.obsreport.StartProfilesOp(ctx)
	err = f.next.ConsumeProfiles(op, profiles)
	f.obsreport.EndProfilesOp(op, "pprof", samples, err)
	switch {
	case err == nil:
		f.telemetry.SelfprofilerReceiverForwardedFiles.Add(ctx, 1)
	// An exporter may call our own cancellation permanent.
	case consumererror.IsPermanent(err) && ctx.Err() == nil:
		f.skip(ctx, "rejected", file, err)
	default:
		return fmt.Errorf("%w: %w", errPipeline, err)
	}
	return nil
}

func (f *forwarder) skip(ctx context.Context, reason string, file profilestore.Profile, err error) {
	f.telemetry.SelfprofilerReceiverSkippedFiles.Add(ctx, 1, metric.WithAttributes(attribute.String("reason", reason)))
	if time.Since(f.skipLogged) >= 10*time.Minute {
		f.skipLogged = time.Now()
		f.set.Logger.Warn("A profile was skipped. For ten minutes, others are only counted.", zap.String("file", file.Path), zap.String("reason", reason), zap.Error(err))
	}
}
