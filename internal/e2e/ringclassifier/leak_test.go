// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// study replays traces through the real processor and its file, with a restart every day.
type study struct {
	seed   uint64
	traces int
	scrape time.Duration
}

// suspected returns when each trace that was ever suspected first was, and how many were in the second week.
func (s study) suspected(t *testing.T, k kind) (after []time.Duration, late int) {
	length := k.within
	if length == 0 {
		length = 14 * day
	}
	random, h := rand.New(rand.NewPCG(s.seed, 0)), newHost("a")
	traces, bases, last := make([]trace, s.traces), make([]float64, s.traces), make([]time.Duration, s.traces)
	for i := range traces {
		traces[i] = k.draw(random)
		bases[i] = between(random, 20, 2048)
		h.add(i, fmt.Sprint("trace-", i), 0, 0)
		h.processes[i].points = h.processes[i].points[:4]
		h.batch.ResourceMetrics().At(i).ScopeMetrics().At(0).Metrics().RemoveIf(func(m pmetric.Metric) bool { return m.Name() != "process.memory.usage" })
	}

	cfg := newConfig(t)
	p := startProcessor(t, cfg)
	for age := time.Duration(0); age <= length; age += s.scrape {
		if age%day == 12*time.Hour {
			stopProcessor(t, p)
			p = startProcessor(t, cfg)
		}
		for i, process := range h.processes {
			process.mib = bases[i] + traces[i](age.Hours())
		}
		require.NoError(t, p.ConsumeMetrics(t.Context(), h.scrape(age)))
		for i, rm := range h.batch.ResourceMetrics().All() {
			if scopes := rm.ScopeMetrics(); scopes.Len() > 1 {
				scopes.RemoveIf(func(scope pmetric.ScopeMetrics) bool {
					return scope.Metrics().At(0).Name() == "bulkhead.memory.growth_rate"
				})
				if last[i] == 0 {
					after = append(after, age)
				}
				if last[i] <= 7*day && age > 7*day {
					late++
				}
				last[i] = age
			}
		}
	}
	stopProcessor(t, p)
	return after, late
}

// TestDrillLeakRates is the larger study, on other seeds.
func TestLeaksAreSuspectedAndHealthyTracesAreNot(t *testing.T) {
	s := study{seed: 1, traces: 100, scrape: 5 * time.Minute}
	for _, k := range healthy {
		after, _ := s.suspected(t, k)
		assert.LessOrEqual(t, len(after), s.traces/100, k.name)
	}
	for _, k := range leaking {
		after, _ := s.suspected(t, k)
		assert.Len(t, after, s.traces, k.name)
	}
}
