// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkFilter times our side alone, for benchstat and pprof.
func BenchmarkFilter(b *testing.B) {
	b.Run("rings", func(b *testing.B) { alone(b, metrics, ringWorkload(700), ringConditions) })
	b.Run("thousand", func(b *testing.B) { alone(b, metrics, ringWorkload(700), pairConditions(1000)) })
	b.Run("fallback", func(b *testing.B) { alone(b, metrics, ringWorkload(700), fallbackConditions) })
	b.Run("logs", func(b *testing.B) { alone(b, logs, logWorkload(), logConditions) })
	b.Run("spans", func(b *testing.B) { alone(b, traces, spanWorkload(), spanConditions) })
}

func alone[B any](b *testing.B, s signal[B], batch B, conditions []string) {
	ours := s.ours(b, conditions)
	require.Positive(b, s.race(b, batch, 21*b.N, ours))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.perItem, "ns/item")
}
