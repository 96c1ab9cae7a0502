// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

func TestNewValuesDoNotGrowTheDecisionCache(t *testing.T) {
	table := mustCompile(t, rules.Logs, drop("r", `IsMatch(log.body, "7$")`))
	applier := rules.NewApplier[plog.Logs](table, uncounted())
	var rooms []int64
	for i := range 100 {
		_, err := applier.Apply(t.Context(), records(t, fmt.Sprint(i)))
		require.NoError(t, err)
		rooms = append(rooms, table.CacheBytesLeft())
	}
	assert.Less(t, rooms[7], rooms[6], "the first match is a new answer")
	assert.Equal(t, rooms[7], rooms[99])
}

// Each dry run tests one bit of the body, so that each record answers in a way of its own.
func TestDecisionCacheStopsGrowingAtItsLimitAndSaysSoOnce(t *testing.T) {
	const bits, perBatch, room = 10, 1 << 7, 64 << 10
	var list []rules.Rule
	for i := range bits {
		list = append(list, with(drop(fmt.Sprint("bit", i), fmt.Sprintf(`IsMatch(log.body, "^.{%d}1")`, i)), dryRun))
	}
	table := mustCompile(t, rules.Logs, list...)
	table.LimitCaches(room)
	core, logs := observer.New(zap.InfoLevel)
	telemetry, counts := counted(zap.New(core))
	applier := rules.NewApplier[plog.Logs](table, telemetry)
	for first := 0; first < 1<<bits; first += perBatch {
		bodies := make([]any, perBatch)
		for i := range bodies {
			bodies[i] = fmt.Sprintf("%0*b", bits, first+i)
		}
		_, err := applier.Apply(t.Context(), records(t, bodies...))
		require.NoError(t, err)
	}
	for _, r := range list {
		assert.EqualValues(t, 1<<bits/2, counts["items "+r.Name])
	}
	assert.InDelta(t, 0, table.CacheBytesLeft(), 1000)
	assert.Equal(t, 1, logs.Len())
}
