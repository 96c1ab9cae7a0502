// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

const (
	armAttribute = "bulkhead.arm"
	growthMetric = "bulkhead.memory.growth_rate"

	// safeInterval is the longest at which Prometheus still computes a five-minute rate.
	safeInterval = 2 * time.Minute
)

// engine turns resources into sightings, and verdicts into changes of them.
type engine struct {
	cfg        *Config
	logger     *zap.Logger
	reader     reader
	matcher    *rules.ResourceMatcher
	classifier *policy.Classifier
	state      *stateFile
	status     *status
	telemetry  *metadata.TelemetryBuilder
	batches    sync.Pool
	uptime     func() time.Duration
	lastBatch  atomic.Uint64

	classifying, reporting *feature

	thinned     [ringstore.Rings]atomic.Int64
	ruleErrors  atomic.Int64
	hostMissing sync.Once
}

// batch is the scratch space of one call.
type batch struct {
	sighting sighting
	arms     [maxArms]struct{ in, out int64 }
	thinned  [ringstore.Rings]int64
}

func startEngine(ctx context.Context, set processor.Settings, cfg *Config, uptime func() time.Duration) (*engine, error) {
	matcher, err := cfg.compileRules()
	if err != nil {
		return nil, err
	}
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	status := &status{logger: set.Logger, path: cfg.State.Path, hosts: map[*user]component.Host{}}
	e := &engine{
		cfg: cfg, logger: set.Logger, reader: newReader(cfg), matcher: matcher, telemetry: telemetry,
		classifier:  policy.New(cfg.policy()),
		uptime:      uptime,
		status:      status,
		classifying: &feature{status: status, loss: "metrics pass without a ring, and ring state is not saved"},
		reporting:   &feature{status: status, loss: "the processor's telemetry is missing"},
	}
	e.batches.New = func() any {
		b := &batch{}
		b.sighting.Source = func() uint64 { return e.reader.source(b.sighting.attributes) }
		return b
	}
	e.state = openStateFile(ctx, set.ID, cfg.State, e.classifier, e.classifying)
	if err := e.registerTelemetry(set.ID); err != nil {
		e.stop(ctx)
		return nil, err
	}
	e.logStart()
	return e, nil
}

func (e *engine) stop(ctx context.Context) {
	e.telemetry.Shutdown()
	e.state.close(ctx)
}

func (e *engine) process(ctx context.Context, md pmetric.Metrics) (pmetric.Metrics, error) {
	b := e.batches.Get().(*batch)
	defer e.batches.Put(b)
	b.sighting.Batch, b.sighting.Arrived = e.lastBatch.Add(1), int64(e.uptime())

	resources := md.ResourceMetrics()
	before := resources.Len()
	resources.RemoveIf(func(rm pmetric.ResourceMetrics) bool {
		// A panic must end here: one that leaves RemoveIf would leave holes in the batch.
		defer e.classifying.stopOnPanic()
		return !e.classifying.off.Load() && !e.classify(ctx, b, rm)
	})
	// The pool must not keep the data alive.
	b.sighting.attributes = pcommon.Map{}
	if !e.classifying.off.Load() {
		e.finish(b)
	}
	if before > 0 && resources.Len() == 0 {
		return md, processorhelper.ErrSkipProcessingData
	}
	return md, nil
}

// finish adds up the counts of a batch, and logs what has happened.
func (e *engine) finish(b *batch) {
	defer e.classifying.stopOnPanic()
	for ring, points := range b.thinned {
		if points != 0 {
			e.thinned[ring].Add(points)
			b.thinned[ring] = 0
		}
	}
	for i := range b.arms {
		if arm := &b.arms[i]; arm.in != 0 {
			e.classifier.CountPoints(i, arm.in, arm.out)
			arm.in, arm.out = 0, 0
		}
	}
	for _, event := range e.classifier.Events() {
		e.logEvent(&event)
	}
}

// classify labels and thins one resource, and reports whether anything is left of it.
func (e *engine) classify(ctx context.Context, b *batch, rm pmetric.ResourceMetrics) bool {
	s := &b.sighting
	if !e.reader.identify(s, rm.Resource().Attributes()) {
		return true
	}
	if s.hostMissing {
		e.hostMissing.Do(e.logMissingHost)
	}
	s.Rule = policy.NoRule
	if len(e.cfg.Rules) > 0 {
		var err error
		if s.Rule, err = e.matcher.Match(ctx, rm.Resource(), rm.SchemaUrl()); err != nil && e.ruleErrors.Add(1) == 1 {
			e.logger.Warn("A condition failed, and so did not match. Further failures are only counted", zap.Error(err))
		}
	}
	e.reader.measure(s, rm)
	v := e.classifier.Observe(&s.Sighting)

	kept := s.points
	if v.Thin {
		// Mostly nothing is left, and then the resource can go in one piece.
		if kept = 0; s.hasDelta || hasMarker(rm) {
			thin(rm)
			kept = countPoints(rm)
		}
		b.thinned[v.Ring] += max(s.points-kept, 0)
	}
	if v.Arm != policy.NoArm {
		b.arms[v.Arm].in += s.points
		b.arms[v.Arm].out += min(kept, s.points)
	}
	// The gauge goes with the memory metric, so a split scrape gets it once.
	grows := s.hasMemory && !s.hasGrowth && s.Time != 0 && (v.Cleared || v.Suspect && (!v.Thin || s.Ended))
	if v.Thin && kept == 0 {
		if !grows {
			return false
		}
		thin(rm)
	}
	if grows {
		addGrowth(rm, s.Time, v.Growth, v.Cleared || s.Ended)
	}

	if e.cfg.Target == targetResource {
		e.label(rm.Resource().Attributes(), v)
	} else {
		eachPoint(rm, func(p point) { e.label(p.attributes, v) })
	}
	return true
}

func (e *engine) label(attributes pcommon.Map, v policy.Verdict) {
	// A map that is left to grow by itself doubles.
	if v.Arm == policy.NoArm {
		attributes.EnsureCapacity(attributes.Len() + 1)
	} else {
		attributes.EnsureCapacity(attributes.Len() + 2)
		attributes.PutStr(armAttribute, e.cfg.Experiment.Arms[v.Arm].Name)
	}
	attributes.PutInt(e.cfg.Attribute, int64(v.Ring))
}

// addGrowth appends the gauge of a suspect, or the marker that ends its series.
func addGrowth(rm pmetric.ResourceMetrics, at int64, bytesPerSecond float64, ended bool) {
	scope := rm.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName(metadata.ScopeName)
	m := scope.Metrics().AppendEmpty()
	m.SetName(growthMetric)
	m.SetUnit("By/s")
	m.SetDescription("How fast the memory floor of a suspected leak rises.")
	p := m.SetEmptyGauge().DataPoints().AppendEmpty()
	p.SetTimestamp(pcommon.Timestamp(at))
	if ended {
		p.SetFlags(pmetric.DefaultDataPointFlags.WithNoRecordedValue(true))
		bytesPerSecond = 0
	}
	p.SetDoubleValue(bytesPerSecond)
}
