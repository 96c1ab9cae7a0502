// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configmiddleware"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/metadatatest"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// testTimeout bounds every wait, so that a wrong expectation fails its own test and does not hang the package.
const testTimeout = 30 * time.Second

// harness is a started extension with a ceiling of 48 MiB, whose live heap the test sets.
type harness struct {
	*admission
	t           *testing.T
	live        atomic.Int64
	panics      atomic.Bool
	metrics     *componenttest.Telemetry
	logs        *observer.ObservedLogs
	middlewares []configmiddleware.Config

	mu       sync.Mutex
	statuses []componentstatus.Status
}

func start(t *testing.T, yaml string) *harness {
	cfg := createDefaultConfig().(*Config)
	cfg.Memory.AssumedLimitMiB = 128
	cfg.MaxWait = time.Minute
	require.NoError(t, parse(t, yaml).Unmarshal(cfg))

	h := &harness{t: t, metrics: componenttest.NewTelemetry()}
	set := metadatatest.NewSettings(h.metrics)
	set.ID = component.MustNewID("admission")
	core, logs := observer.New(zap.InfoLevel)
	set.Logger = zap.New(core)
	h.logs = logs
	h.middlewares = []configmiddleware.Config{{ID: set.ID}}

	var err error
	h.admission, err = newAdmission(set, cfg, h.readHeap)
	require.NoError(t, err)
	require.NoError(t, h.Start(t.Context(), h))
	t.Cleanup(func() {
		h.await("the budget to be free", func(s policy.Stats) bool { return s.InFlight == [2]int64{} && s.Waiting == 0 })
		require.NoError(t, h.Shutdown(context.Background()))
		require.NoError(t, h.metrics.Shutdown(context.Background()))
	})
	return h
}

// readHeap takes each new value of live for the result of a new collection.
func (h *harness) readHeap(limit int64) policy.Heap {
	if h.panics.Load() {
		panic("a bug")
	}
	live := h.live.Load()
	return policy.Heap{Limit: limit, Cores: 1, GoMemLimit: 60 * mib, Live: live, Collections: live}
}

func (h *harness) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{h.set.ID: h.admission}
}

func (h *harness) Report(event *componentstatus.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.statuses = append(h.statuses, event.Status())
}

func (h *harness) awaitStatuses(want ...componentstatus.Status) {
	h.await("the status", func(policy.Stats) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		return slices.Equal(want, h.statuses)
	})
}

// deadline returns the context for a client's calls.
func deadline(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTimeout)
	t.Cleanup(cancel)
	return ctx
}

func (h *harness) stats() policy.Stats { return withDoor(h.door, (*policy.Door).Stats) }

func (h *harness) await(what string, done func(policy.Stats) bool) {
	h.t.Helper()
	require.Eventually(h.t, func() bool { return done(h.stats()) }, testTimeout, time.Millisecond, "waiting for %s", what)
}

func (h *harness) awaitWaiting(n int) {
	h.t.Helper()
	h.await("a line", func(s policy.Stats) bool { return s.Waiting == n })
}

func (h *harness) fillHeap() {
	h.live.Store(47 * mib)
	h.await("the budget to shrink", func(s policy.Stats) bool { return s.Budget == mib })
}

// occupy fills both pools until the test ends. The ticket that it returns fills the upload pool, and stands in the second line.
func (h *harness) occupy() *ticket {
	running := h.door.newTicket("running", time.Hour, nil)
	require.Nil(h.t, running.processAtCost(h.t.Context(), 0, 32*mib))
	uploaded := h.door.newTicket("uploaded", time.Hour, nil)
	require.Nil(h.t, uploaded.arrive(h.t.Context(), 1))
	h.door.do(func(d *policy.Door, now time.Time) { d.Process(now, &uploaded.request, 16*mib, 32*mib) })
	h.t.Cleanup(running.leave)
	h.t.Cleanup(uploaded.leave)
	return uploaded
}

// value returns the point of a metric that has the attribute, or 0.
func (h *harness) value(name, key, value string) int64 {
	m, err := h.metrics.GetMetric("otelcol_admission_" + name)
	require.NoError(h.t, err)
	var points []metricdata.DataPoint[int64]
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	}
	for _, p := range points {
		if v, _ := p.Attributes.Value(attribute.Key(key)); v.AsString() == value {
			return p.Value
		}
	}
	return 0
}

// emptySpans cost about 300 bytes each, so 200,000 never fit in a harness.
func emptySpans(n int) ptrace.Traces {
	td := ptrace.NewTraces()
	spans := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range n {
		spans.AppendEmpty()
	}
	return td
}
