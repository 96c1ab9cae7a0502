// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"runtime"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/probe"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

var (
	_ extensioncapabilities.PipelineWatcher        = (*profiler)(nil)
	_ extensioncapabilities.ComponentStatusWatcher = (*profiler)(nil)
	_ extensioncapabilities.Dependent              = (*profiler)(nil)
)

// profiler is the extension. Each of its jobs has a goroutine, so that a snapshot
// under pressure waits for none of the others.
type profiler struct {
	cfg       *Config
	set       extension.Settings
	directory string
	telemetry *metadata.TelemetryBuilder
	health    *health

	// What one job asks of another.
	memoryStep, refusing, surge, busy, emptied, written, leaking, ready, worked signal

	// alarm takes the CPU time after which the watcher wants worked.
	alarm chan time.Duration
	// sleepCPU is a field because a fake clock cannot see a thread in the kernel.
	sleepCPU func(context.Context, time.Duration)

	// Start sets these. run is nil if this extension records nothing.
	run   *run
	probe *probe.Probe
	stop  context.CancelFunc
	jobs  sync.WaitGroup

	pruned    atomic.Pointer[pruning]
	undoRates []func()
	// catching says that a crash would be written to the run's directory.
	catching bool
}

// signal wakes a job. Signals that arrive while it works merge into one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newProfiler(set extension.Settings, cfg *Config) (*profiler, error) {
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	p := &profiler{cfg: cfg, set: set, directory: absolute(cfg.Directory), telemetry: telemetry}
	p.alarm, p.sleepCPU = make(chan time.Duration, 1), probe.SleepCPU
	for _, s := range []*signal{&p.memoryStep, &p.refusing, &p.surge, &p.busy, &p.emptied, &p.written, &p.leaking, &p.ready, &p.worked} {
		*s = make(signal, 1)
	}
	return p, nil
}

// Start fails only for a mistake in the config. Trouble with the directory or
// the port is logged, and tried again.
func (p *profiler) Start(ctx context.Context, host component.Host) error {
	p.health = newHealth(p.set.Logger.With(zap.String("directory", p.directory)), host, p.telemetry)
	var running context.Context
	running, p.stop = context.WithCancel(context.Background())
	if err := p.startServer(ctx, running, host); err != nil {
		return err
	}
	if p.run = holdRun(p.directory); p.run == nil {
		p.set.Logger.Warn("Another selfprofiler in this collector writes to the same directory, so this one takes no snapshots",
			zap.String("directory", p.directory))
		return nil
	}

	p.probe = probe.New("/", p.cfg.Memory.AssumedLimitMiB*mib)
	if p.run.writer == nil {
		p.run.writer = profilestore.NewWriter(p.directory, p.describe())
	}
	// A failed update is stored by maintain, which reports its own failure.
	_ = p.run.writer.Update(func(info *profilestore.Info) { info.Ended, info.Reloads = time.Time{}, p.run.starts-1 })
	p.maintain()
	p.announce()

	for _, job := range []func(context.Context){p.watch, p.timeWork, p.onPressure, p.onSchedule, p.profileCPU, p.keepUp, p.report} {
		p.jobs.Go(func() { job(running) })
	}
	return p.observeGauges()
}

func (p *profiler) announce() {
	limit := p.probe.Environment().Limit
	p.set.Logger.Info("Recording snapshots",
		zap.String("directory", p.directory), zap.String("run", p.run.writer.ID()),
		zap.Int64("limit_mib", limit.Bytes/mib), zap.String("limit_source", string(limit.Source)))
	volume := probe.VolumeOf(p.directory)
	if p.run.starts == 1 && volume.InMemory {
		p.set.Logger.Warn("The snapshot directory is on tmpfs, where its files count against the memory limit. Put 'directory' on a disk",
			zap.String("directory", p.directory))
	}
	if volume.Size > 0 && volume.Size < p.retention().MaxSize {
		p.set.Logger.Warn("The volume is smaller than 'retention::max_size_mib', so old snapshots can leave no room for those of a kill",
			zap.String("directory", p.directory), zap.Int64("volume_mib", volume.Size/mib))
	}
	if p.cfg.takes(profilestore.GoroutineLeak) && pprof.Lookup(string(profilestore.GoroutineLeak)) == nil {
		p.set.Logger.Warn("This build has no goroutineleak profile, so none is taken. Go 1.26 needs GOEXPERIMENT=goroutineleakprofile")
	}
}

// Ready comes after every extension's Start, where the pprof extension
// overwrites the rates and may claim the CPU profiler.
func (p *profiler) Ready() error {
	if rate := p.cfg.BlockProfileFraction; rate > 0 {
		runtime.SetBlockProfileRate(rate)
		p.undoRates = append(p.undoRates, func() { runtime.SetBlockProfileRate(0) })
	}
	if rate := p.cfg.MutexProfileFraction; rate > 0 {
		before := runtime.SetMutexProfileFraction(rate)
		p.undoRates = append(p.undoRates, func() { runtime.SetMutexProfileFraction(before) })
	}
	p.ready.raise()
	return nil
}

// NotReady takes a snapshot while the queues are still full.
func (p *profiler) NotReady() error {
	if p.run != nil {
		p.routineSnapshot(profilestore.TriggerShutdown, false)
	}
	return nil
}

// Changed runs under the collector's status lock, so it only signals.
func (p *profiler) Changed(source *componentstatus.InstanceID, event *componentstatus.Event) {
	if event.Status() == componentstatus.StatusRecoverableError && source.ComponentID().Type().String() == "memory_limiter" {
		p.refusing.raise()
	}
}

// Shutdown records a clean end, which the next Start withdraws if this is a reload.
func (p *profiler) Shutdown(context.Context) error {
	p.telemetry.Shutdown()
	if p.stop == nil {
		return nil
	}
	p.stop()
	p.jobs.Wait()
	for _, undo := range p.undoRates {
		undo()
	}
	p.undoRates = nil
	if p.run == nil {
		return nil
	}
	p.prune()
	now := time.Now()
	_ = p.run.writer.Trace(p.probe.Sample(now)) // If it fails, so does the update.
	if err := p.run.writer.Update(func(info *profilestore.Info) { info.Ended = now.UTC() }); err != nil {
		p.set.Logger.Warn("Cannot record the clean end of this run, so it may be reported as killed", zap.Error(err))
	}
	p.probe.Close()
	p.run.release()
	p.run = nil
	return nil
}
