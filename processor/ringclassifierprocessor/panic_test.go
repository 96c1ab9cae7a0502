// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// panicOnLog stands in for a bug at the place that logs a message.
func panicOnLog(r *replay, message string) {
	r.logOptions = []zap.Option{zap.Hooks(func(e zapcore.Entry) error {
		if strings.Contains(e.Message, message) {
			panic("a bug")
		}
		return nil
	})}
}

func requireOnePanic(r *replay, loss string) {
	r.t.Helper()
	logged := r.logs.FilterLevelExact(zap.ErrorLevel).All()
	require.Len(r.t, logged, 1)
	assert.Contains(r.t, logged[0].Message, loss)
	assert.Contains(r.t, logged[0].ContextMap()["stack"], "runtime.gopanic")
	require.NotEmpty(r.t, r.status.events)
	last := r.status.events[len(r.status.events)-1]
	assert.Equal(r.t, componentstatus.StatusRecoverableError, last.Status())
	assert.ErrorContains(r.t, last.Err(), "panic")
}

func TestAPanicInABatchCostsOnlyTheRings(t *testing.T) {
	for where, message := range map[string]string{"amid the resources": "no host attribute", "after the resources": "A rule matches more"} {
		t.Run(where, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				r.cfg.Rules = []RuleConfig{rule("late", 0, "late")}
				r.cfg.Rings.Ring0.Budget = 1
				panicOnLog(r, message)
				all := thinned(r, 50)
				r.scrapeFor(time.Minute, all...)

				// Most resources before the last three are dropped, so the panic comes while the batch is being compacted.
				md := r.next(all...)
				late := r.spawnMany(3, "a", "late", 0, 1)
				for _, f := range late {
					f.scrape(md, r.now)
				}
				if message == "no host attribute" {
					md.ResourceMetrics().At(len(all)).Resource().Attributes().Remove("host.name")
				}
				require.NoError(t, r.processor.ConsumeMetrics(t.Context(), md))
				out := r.out.ResourceMetrics()
				require.Equal(t, 3*out.Len(), r.out.DataPointCount())
				for i, f := range late {
					assert.Same(t, f, r.fakeOf(out.At(out.Len()-len(late)+i)))
				}

				for range 3 {
					md = r.next(all...)
					want := clone(md)
					require.NoError(t, r.processor.ConsumeMetrics(t.Context(), md))
					require.Equal(t, want, r.out)
					r.flush()
				}
				requireOnePanic(r, "without a ring")

				r.restart()
				assert.EqualValues(t, len(all), r.metric("processes"), "the reload starts from what was saved before the panic")
			})
		})
	}
}

func TestAPanicInAFlushCostsOnlyTheSaving(t *testing.T) {
	for _, when := range []string{"at the start", "later"} {
		t.Run(when, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				panicOnLog(r, "Cannot save")
				if when == "later" {
					r.start()
					require.NoError(t, os.Remove(r.cfg.State.Path))
				} else {
					require.NoError(t, os.Mkdir(r.cfg.State.Path, 0o700))
					r.start()
				}
				all := r.spawnMany(5, "a", "worker", 0.1, 1)
				for range 12 {
					r.scrapeFor(time.Minute, all...)
				}
				assert.Equal(t, [6]int{2: 5}, countRings(all))
				requireOnePanic(r, "not saved")

				require.NoError(t, os.RemoveAll(r.cfg.State.Path))
				r.restart()
				r.scrapeFor(time.Minute, all...)
				assert.Len(t, r.stored().Processes, 5)
			})
		})
	}
}

func TestAPanicInTelemetryCostsOnlyTheTelemetry(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Rules = []RuleConfig{rule("a", 0, "^a$"), rule("b", 0, "^b$")}
		r.start()
		// A callback that looks up the name of each rule now runs out of names.
		r.cfg.Rules = nil
		all := r.spawnMany(5, "a", "worker", 0.1, 1)
		for range 2 {
			require.NoError(t, r.telemetry.Reader.Collect(t.Context(), &metricdata.ResourceMetrics{}))
		}
		r.scrapeFor(time.Minute, all...)
		assert.Len(t, r.stored().Processes, 5)
		requireOnePanic(r, "telemetry")
	})
}
