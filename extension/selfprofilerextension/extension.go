// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"runtime"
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
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/health"
)

var (
	_ extensioncapabilities.PipelineWatcher       = (*profiler)(nil)
	_ extensioncapabilities.ConfigSnapshotWatcher = (*profiler)(nil)
	_ extensioncapabilities.Dependent             = (*profiler)(nil)
)

// profiler is the extension. Each of its jobs has a goroutine, so that a snapshot
// under pressure waits for none of the others. The collector's calls touch no disk
// themselves: they start a job, and wait for it no longer than diskWait.
type profiler struct {
	cfg       *Config
	set       extension.Settings
	directory string
	telemetry *metadata.TelemetryBuilder
	health    *health.Tracker
	// directoryLogger adds the directory to each line.
	directoryLogger *zap.Logger

	// The memory watch raises these to ask for a snapshot, or for the warning of a leak.
	memoryStep, goroutinesDoubled, storm, cpuBusy, leaking signal
	// readingDue asks for a reading of the collector's own figures, and reloaded for the baseline of a new config.
	readingDue, reloaded signal
	// After each snapshot, written has the directory checked, and then maintained has it pruned.
	written, maintained signal
	// ready is closed once the collector has started all components.
	ready      chan struct{}
	closeReady func()
	// refusing takes the type of a component that has begun to refuse data.
	refusing chan profilestore.Trigger

	// The memory watch sends a CPU time to cpuTimeout, and cpuTimeUsed wakes it once the process has used that.
	cpuTimeout  chan time.Duration
	cpuTimeUsed signal
	// Tests replace sleepCPU, since their fake clock cannot wake a thread that sleeps in the kernel.
	sleepCPU func(context.Context, time.Duration)

	// Start sets these before it spawns a job.
	run     *run
	probe   *probe.Probe
	reloads int

	// Only the collector's calls use these. stop is nil unless the extension is running.
	stop context.CancelFunc
	// running ends at Shutdown.
	running context.Context
	// recording says that this extension holds the run.
	recording bool
	tasks     []task
	undoRates []func()

	// listeners is nil until the config is known, and if it is not recorded.
	listeners atomic.Pointer[listeners]
	// stormUnwritten says that the goroutine profile of a storm is due, and not yet on disk.
	stormUnwritten atomic.Bool
	// crashOutputSet says that a crash would be written to the run's directory.
	crashOutputSet bool
	// watcherPanic limits Changed to one error in the log.
	watcherPanic sync.Once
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
	p.directoryLogger = set.Logger.With(zap.String("directory", p.directory))
	p.health = health.NewTracker(p.directoryLogger, quietFor)
	p.cpuTimeout = make(chan time.Duration, 1)
	p.ready = make(chan struct{})
	p.closeReady = sync.OnceFunc(func() { close(p.ready) })
	p.sleepCPU = probe.SleepCPU
	p.refusing = make(chan profilestore.Trigger, 1)
	for _, s := range []*signal{
		&p.memoryStep, &p.goroutinesDoubled, &p.cpuBusy, &p.written, &p.maintained, &p.leaking, &p.cpuTimeUsed,
		&p.storm, &p.readingDue, &p.reloaded,
	} {
		*s = make(signal, 1)
	}
	return p, nil
}

// Start fails only for a mistake in the config. Trouble with the directory or
// the port is logged, and tried again.
func (p *profiler) Start(ctx context.Context, host component.Host) error {
	defer p.recoverPanic(jobLifecycle)
	p.health.ReportTo(host)
	server, err := p.newServer(ctx, host)
	if err != nil {
		return err
	}
	p.run = runIn(p.directory)
	p.probe = probe.New("/", p.cfg.Memory.AssumedLimitMiB*mib)
	p.running, p.stop = context.WithCancel(context.Background())

	var firstSteps []task
	if server != nil {
		// Several extensions may serve one directory, so each has a job of its own.
		listening, tried := newTask(jobHTTP + job(" of "+p.set.ID.String()))
		p.start(listening.job, func(ctx context.Context) { p.serve(ctx, server, tried) })
		firstSteps = append(firstSteps, listening)
	}
	p.reloads, p.recording = p.run.hold()
	if p.recording {
		if p.run.writer == nil {
			p.run.writer = profilestore.NewWriter(p.directory, p.runInfo())
		}
		opening, tried := newTask(jobDirectory)
		p.start(jobDirectory, func(ctx context.Context) { p.keepDirectory(ctx, tried) })
		firstSteps = append(firstSteps, opening)
	}
	p.await("start", firstSteps...)
	if !p.recording {
		p.set.Logger.Warn("Another selfprofiler in this collector writes to the same directory, so this one takes no snapshots",
			zap.String("directory", p.directory))
		return nil
	}

	p.start(jobWatch, p.watch)
	p.start(jobCPUTimer, p.runCPUTimer)
	p.start(jobStandby, p.standBy)
	p.start(jobPressure, p.onPressure)
	p.start(jobStorm, p.onStorm)
	p.start(jobRoutine, p.onSchedule)
	p.start(jobCPU, p.profileCPU)
	p.start(jobRetention, p.keepInBounds)
	p.start(jobReport, p.report)
	return p.observeGauges()
}

// Ready sets the profile rates and allows CPU profiles. Start is too early for both, since
// the pprof extension's own Start overwrites the rates and may take the CPU profiler.
func (p *profiler) Ready() error {
	defer p.recoverPanic(jobLifecycle)
	p.clearInstance()
	if rate := p.cfg.BlockProfileFraction; rate > 0 {
		runtime.SetBlockProfileRate(rate)
		p.undoRates = append(p.undoRates, func() { runtime.SetBlockProfileRate(0) })
	}
	if rate := p.cfg.MutexProfileFraction; rate > 0 {
		before := runtime.SetMutexProfileFraction(rate)
		p.undoRates = append(p.undoRates, func() { runtime.SetMutexProfileFraction(before) })
	}
	p.closeReady()
	if p.reloads > 0 {
		p.reloaded.raise()
	}
	return nil
}

// NotReady takes a snapshot while the queues are still full.
func (p *profiler) NotReady() error {
	defer p.recoverPanic(jobLifecycle)
	p.clearInstance() // A start that fails never gets to Ready.
	if !p.recording {
		return nil
	}
	p.readingDue.raise()
	waiting, cancel := context.WithCancel(context.Background())
	defer cancel()
	snapshot := p.spawn(waiting, jobShutdown, func(context.Context) { p.routineSnapshot(profilestore.TriggerShutdown, false) })
	p.await("shutdown", snapshot)
	// If it is late, Shutdown waits for it too, since the end of the process would cut it short.
	p.tasks = append(p.tasks, snapshot)
	return nil
}

// ComponentStatusChanged is what a collector before v0.165.0 calls in place of Changed. Naming either
// interface would tie the module to some releases, so only the end-to-end tests show that they are called.
func (p *profiler) ComponentStatusChanged(source *componentstatus.InstanceID, event *componentstatus.Event) {
	p.Changed(source, event)
}

// Changed runs under the collector's status lock, so it only sets labels or wakes a job. A panic
// here is logged without a status, since reporting one would need that lock.
func (p *profiler) Changed(source *componentstatus.InstanceID, event *componentstatus.Event) {
	defer func() {
		if cause := recover(); cause != nil {
			p.watcherPanic.Do(func() { p.logPanic("status watcher", cause) })
		}
	}()
	if p.cfg.Record.Labels && event.Status() == componentstatus.StatusStarting {
		labelInstance(source)
	}
	// These two triggers are named after the types of their components.
	trigger := profilestore.Trigger(source.ComponentID().Type().String())
	guardsMemory := trigger == profilestore.TriggerLimiter || trigger == profilestore.TriggerAdmission
	if guardsMemory && event.Status() == componentstatus.StatusRecoverableError {
		select {
		case p.refusing <- trigger:
		default:
		}
	}
}

// Shutdown records the end of the run, and whether a reload is the reason. The next Start withdraws it.
func (p *profiler) Shutdown(context.Context) error {
	defer p.recoverPanic(jobLifecycle)
	// A job that outlives this call must not report to a collector that has moved on.
	p.health.ReportTo(nil)
	p.telemetry.Shutdown()
	if p.stop == nil {
		return nil
	}
	p.stop()
	p.stop = nil
	defer p.probe.Close()
	for _, undo := range p.undoRates {
		undo()
	}

	// Canceling keeps a last step that has not begun by the end of the wait from running after the next Start.
	waiting, cancel := context.WithCancel(context.Background())
	defer cancel()
	if p.recording {
		p.recording = false
		defer p.run.release()
		reloading := calledForReload()
		if reloading {
			defer func() { go p.awaitReload() }()
		}
		recordEnd := func(context.Context) { p.recordEnd(reloading) }
		p.tasks = append(p.tasks, p.spawn(waiting, jobDirectory, recordEnd), p.spawn(waiting, jobRetention, p.prune))
	}
	p.await("shutdown", p.tasks...)
	return nil
}
