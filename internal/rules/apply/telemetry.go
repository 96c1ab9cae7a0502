// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import (
	"context"
	"sync"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
	"github.com/bulkhead-otel/bulkhead/internal/rules/health"
	"github.com/bulkhead-otel/bulkhead/internal/rules/match"
)

// In each window a rule logs at most one failure, and a table at most maxLogLines.
const (
	logWindow   = time.Minute
	maxLogLines = 10
)

// Telemetry is where a component reports what its rules do.
type Telemetry struct {
	Logger *zap.Logger
	// Component names the component on every series.
	Component                 attribute.KeyValue
	Items, SpanEvents, Errors metric.Int64Counter
}

type reporter struct {
	Telemetry
	table  *Table
	labels []labels // by rule

	health    health.Tracker
	panics    *health.Fault
	cacheFull sync.Once

	mu          sync.Mutex // guards the fields below, and is taken only for a batch with failures
	windowStart time.Time
	logged      map[int32]bool
}

// labels are built once, as slices, so that adding to a counter allocates nothing.
type labels struct {
	taken, failed []metric.AddOption
}

func newReporter(t *Table, signal string, telemetry Telemetry) *reporter {
	r := &reporter{Telemetry: telemetry, table: t, labels: make([]labels, len(t.rules)), logged: map[int32]bool{}}
	r.panics = r.health.NewFault()
	for i, rule := range t.rules {
		with := func(more ...attribute.KeyValue) []metric.AddOption {
			more = append(more, telemetry.Component, attribute.String("otel.signal", signal), attribute.String("rule", rule.Key.Name))
			return []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(more...))}
		}
		action := rule.Action
		if rule.DryRun {
			action = "dry_run"
		}
		r.labels[i] = labels{taken: with(attribute.String("action", action)), failed: with()}
	}
	return r
}

// report counts one batch. For a batch that is refused, it counts only the failures.
func (r *reporter) report(ctx context.Context, w *walk) {
	// The batch is whole by now, so it can pass even if counting it panics.
	defer func() {
		if recovered := recover(); recovered != nil {
			r.reportPanic(errtext.NewPanic("counting a batch", recovered), "the batch passes, but is not fully counted")
		}
	}()
	if p := w.cursor.FirstPanic(); p != nil {
		r.reportPanic(p, "the condition fails, and its error_mode applies")
	}
	if isCacheFull(r.table.items) || isCacheFull(r.table.events) {
		r.cacheFull.Do(func() {
			r.Logger.Info("The memory for combinations of answers is full; results are the same, but new combinations take longer",
				zap.Int("limit_bytes", match.MaxCacheBytes))
		})
	}
	for _, i := range w.touched {
		c := &w.counts[i]
		if c.Items > 0 && w.refusal == nil {
			r.Items.Add(ctx, c.Items, r.labels[i].taken...)
		}
		if c.SpanEvents > 0 && w.refusal == nil {
			r.SpanEvents.Add(ctx, c.SpanEvents, r.labels[i].taken...)
		}
		if c.Errors == 0 {
			continue
		}
		r.Errors.Add(ctx, c.Errors, r.labels[i].failed...)
		if rule := &r.table.rules[i]; rule.ErrorMode != ottl.SilentError && r.mayLog(i) {
			r.Logger.Warn("A condition failed; this is logged at most once a minute for each rule",
				zap.String("rule", rule.Key.Name), zap.String("error_mode", string(rule.ErrorMode)),
				zap.Int64("failures_in_batch", c.Errors), zap.Error(c.FirstError))
		}
	}
	r.panics.End(logWindow, nil)
}

func isCacheFull(p *match.Program) bool { return p != nil && p.CacheBytesLeft() < 0 }

// reportPanic logs and reports only the first of a run of panics.
func (r *reporter) reportPanic(p *errtext.Panic, effect string) {
	r.panics.Fail("panic", p, func() {
		r.Logger.Error("Recovered from a panic; further ones are not logged until a minute passes without any",
			zap.String("panic", p.Message), zap.String("effect", effect), zap.ByteString("stack", p.Stack))
	})
}

func (r *reporter) mayLog(rule int32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := time.Now(); now.Sub(r.windowStart) >= logWindow {
		r.windowStart = now
		clear(r.logged)
	}
	if r.logged[rule] || len(r.logged) == maxLogLines {
		return false
	}
	r.logged[rule] = true
	return true
}
