// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// panickingCounter stands in for a bug in whichever goroutine counts on it.
type panickingCounter struct {
	metric.Int64Counter
	armed *atomic.Bool
}

func (c panickingCounter) Add(context.Context, int64, ...metric.AddOption) {
	if c.armed.Load() {
		panic("on purpose")
	}
}

// requireOnePanic checks that a panic cost one error with its stack, and a status.
func (r *rig) requireOnePanic() {
	r.t.Helper()
	logged := r.logs.FilterLevelExact(zap.ErrorLevel).All()
	require.Len(r.t, logged, 1)
	assert.Contains(r.t, logged[0].ContextMap()["stack"], "panic_test.go")
	r.mu.Lock()
	defer r.mu.Unlock()
	assert.Equal(r.t, []componentstatus.Status{componentstatus.StatusRecoverableError}, r.statuses)
}

func TestAPanicInAJobCostsOneErrorAndTheJobComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var armed atomic.Bool
		r := prepare(t, t.TempDir(), roomy+", interval: 1h, profiles: [heap]")
		r.telemetry.SelfprofilerForcedGcs = panickingCounter{armed: &armed}
		r.start()
		pass(3 * time.Minute)
		before := len(r.history())

		armed.Store(true)
		for range 3 {
			r.memoryStep.raise()
			pass(2 * time.Minute)
		}
		r.requireOnePanic()
		assert.Equal(t, int64(3), r.value("errors"))

		armed.Store(false)
		r.memoryStep.raise()
		synctest.Wait()
		assert.Equal(t, []string{"memory [heap]", "memory+gc [heap]"}, r.history()[before+3:])
	})
}

func TestAPanicAnywhereElseLeavesACleanEnd(t *testing.T) {
	armed := new(atomic.Bool)
	armed.Store(true)
	onMessage := func(text string) zap.Option {
		return zap.Hooks(func(entry zapcore.Entry) error {
			if strings.Contains(entry.Message, text) {
				panic("on purpose")
			}
			return nil
		})
	}
	for name, plant := range map[string]func(t *testing.T) *rig{
		"the first step of Start": func(t *testing.T) *rig { return prepare(t, t.TempDir(), roomy, onMessage("Recording")) },
		"the CPU timer": func(t *testing.T) *rig {
			r := prepare(t, t.TempDir(), roomy)
			r.sleepCPU = func(context.Context, time.Duration) { panic("on purpose") }
			return r
		},
		"routine snapshots": func(t *testing.T) *rig {
			r := prepare(t, t.TempDir(), roomy)
			r.telemetry.SelfprofilerForcedGcs = panickingCounter{armed: armed}
			return r
		},
		"retention": func(t *testing.T) *rig {
			dir := t.TempDir()
			r := prepare(t, dir, roomy+", interval: 1s, retention: {max_age: 1s}")
			r.telemetry.SelfprofilerSnapshotsDeleted = panickingCounter{armed: armed}
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := plant(t)
				r.start()
				pass(10 * time.Second)
				require.NoError(t, r.NotReady())
				require.NoError(t, r.Shutdown(t.Context()))
				r.requireOnePanic()
				assert.False(t, r.stored().Ended.IsZero())
			})
		})
	}
}

func TestAPanicInTheShutdownSnapshotDoesNotFailTheShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var armed atomic.Bool
		r := prepare(t, t.TempDir(), roomy)
		r.telemetry.SelfprofilerSnapshots = panickingCounter{armed: &armed}
		r.start()
		synctest.Wait()
		armed.Store(true)
		require.NoError(t, r.NotReady())
		r.requireOnePanic()
	})
}

func TestAPanicInAGaugeCostsOnlyThatGauge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, t.TempDir(), roomy)
		synctest.Wait()
		// Every job is asleep, so only the gauge of the store's size meets the missing writer.
		writer := r.run.writer
		r.run.writer = nil
		for range 2 {
			assert.Positive(t, r.value("memory_usage"))
		}
		r.run.writer = writer
		r.requireOnePanic()
	})
}

func TestAPanicInTheStatusWatcherIsLoggedOnce(t *testing.T) {
	r := prepare(t, t.TempDir(), roomy)
	r.Changed(nil, nil)
	r.Changed(nil, nil)
	assert.Equal(t, 1, r.logs.FilterLevelExact(zap.ErrorLevel).Len())
}

func TestPanicsInAHandlerCostOneError(t *testing.T) {
	r := start(t, t.TempDir(), roomy)
	server := httptest.NewServer(r.containPanics(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if req.URL.Path == "/abort" {
			panic(http.ErrAbortHandler)
		}
		panic("on purpose")
	})))
	defer server.Close()
	for _, path := range []string{"/abort", "/", "/"} {
		resp, err := http.Get(server.URL + path)
		if err == nil {
			require.NoError(t, resp.Body.Close())
		}
		require.Error(t, err, path)
	}
	r.requireOnePanic()
	assert.Equal(t, int64(2), r.value("errors"), "a client that left is no bug")
}

func TestAPanicInAReportCostsOnlyThatReport(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		older := storetest.Leak(t, dir, 0, storetest.SpanMetrics)
		newer := storetest.Leak(t, dir, 1, storetest.SpanMetrics)
		deaths := 0
		r := start(t, dir, roomy, zap.Hooks(func(entry zapcore.Entry) error {
			if strings.Contains(entry.Message, "died") {
				deaths++
				if deaths == 1 {
					panic("on purpose")
				}
			}
			return nil
		}))
		synctest.Wait()
		r.requireOnePanic()
		assert.Equal(t, 2, deaths)
		for _, id := range []string{older.ID(), newer.ID()} {
			run, err := storetest.Open(t, dir).Run(id)
			require.NoError(t, err)
			assert.True(t, run.Reported, "the next start must not try again")
		}
	})
}
