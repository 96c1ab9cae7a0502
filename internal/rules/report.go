// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
)

// In each window a rule logs one failure, and a table at most maxLogLines.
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

	status func(error)

	fullOnce  sync.Once
	panicking atomic.Bool // a panic has been reported, and its end has not

	mu          sync.Mutex // guards the fields below, and is taken only for a batch with failures
	windowStart time.Time
	logged      map[int32]bool
	lastPanic   time.Time
}

// labels are built once, as slices, so that adding to a counter allocates nothing.
type labels struct {
	taken, failed []metric.AddOption
}

func newReporter(t *Table, signal Signal, telemetry Telemetry) *reporter {
	r := &reporter{Telemetry: telemetry, table: t, labels: make([]labels, len(t.rules)), status: func(error) {}, logged: map[int32]bool{}}
	for i, rule := range t.rules {
		with := func(more ...attribute.KeyValue) []metric.AddOption {
			more = append(more, telemetry.Component, attribute.String("otel.signal", string(signal)), attribute.String("rule", rule.name))
			return []metric.AddOption{metric.WithAttributeSet(attribute.NewSet(more...))}
		}
		action := string(rule.action)
		if rule.dryRun {
			action = "dry_run"
		}
		r.labels[i] = labels{taken: with(attribute.String("action", action)), failed: with()}
	}
	return r
}

// LogWarnings logs the table's warnings, which belong to start-up.
func (s *Sorter[B]) LogWarnings() {
	warnings := s.reporter.table.Warnings()
	for _, warning := range warnings[:min(len(warnings), maxLogLines)] {
		s.reporter.Logger.Warn("A rule can never match", zap.String("reason", warning))
	}
	if more := len(warnings) - maxLogLines; more > 0 {
		s.reporter.Logger.Warn("More rules can never match; `bulkhead filter explain` lists them all", zap.Int("rules", more))
	}
	if s.reporter.table.OverBudget() {
		s.reporter.Logger.Warn("The memory for indexing patterns and lists is full; results are the same, but the remaining conditions are tried in turn")
	}
}

// report counts one batch. No rule has taken anything from a batch that is refused.
func (r *reporter) report(ctx context.Context, w *walk) {
	// The batch is whole by now, so a panic here need not cost it.
	defer func() {
		if recovered := recover(); recovered != nil {
			r.reportPanic(newPanicError("counting a batch", recovered), "the batch passes, but is not fully counted")
		}
	}()
	if w.firstPanic != nil {
		r.reportPanic(w.firstPanic, "the condition fails, and its error_mode applies")
	}
	if r.table.items.trail.full() || r.table.events != nil && r.table.events.trail.full() {
		r.fullOnce.Do(func() {
			r.Logger.Info("The memory for combinations of answers is full; results are the same, but new combinations take longer",
				zap.Int("limit_bytes", maxTrailBytes))
		})
	}
	for _, i := range w.touched {
		c, l := &w.counts[i], &r.labels[i]
		if c.items > 0 && w.refusal == nil {
			r.Items.Add(ctx, c.items, l.taken...)
		}
		if c.events > 0 && w.refusal == nil {
			r.SpanEvents.Add(ctx, c.events, l.taken...)
		}
		if c.errors == 0 {
			continue
		}
		r.Errors.Add(ctx, c.errors, l.failed...)
		if rule := &r.table.rules[i]; rule.errorMode != ottl.SilentError && r.mayLog(i) {
			r.Logger.Warn("A condition failed; this is logged at most once a minute for each rule",
				zap.String("rule", rule.name), zap.String("error_mode", string(rule.errorMode)),
				zap.Int64("failures_in_batch", c.errors), zap.Error(c.failure))
		}
	}
	r.reportNoPanic()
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
