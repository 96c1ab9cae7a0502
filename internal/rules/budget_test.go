// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/rulestest"
)

// numbered returns n texts, each with its number in place of "#".
func numbered(n int, template string) []string {
	texts := make([]string, n)
	for i := range texts {
		texts[i] = strings.ReplaceAll(template, "#", fmt.Sprint(i))
	}
	return texts
}

func heapMiB() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc >> 20)
}

// In each table the first condition is within the budget and the last is past it. They take one body each.
func TestTableThatMultipliesStaysSmallAndGivesTheSameAnswers(t *testing.T) {
	long := strings.Repeat("w", 4000)
	anyOf := strings.Join(numbered(150, `log.body == "@-#"`), " or ")
	allOf := strings.Join(numbered(150, `scope.name != "#"`), " and ")
	for name, c := range map[string]struct {
		conditions  []string
		first, last string
	}{
		"patterns":               {numbered(1000, `IsMatch(log.body.string, "^web#-[0-9][0-9][0-9]$")`), "web0-123", "web999-123"},
		"one pattern many times": {numbered(1000, `IsMatch(log.body.string, "^[0-9][0-9][0-9]$") and log.body == "#"`), "100", "999"},
		"long patterns":          {numbered(50, `IsMatch(log.body, "^`+long+`#-[0-9][0-9][0-9]$")`), long + "0-123", long + "49-123"},
		"lists with many terms":  {numbered(40, "("+strings.ReplaceAll(anyOf, "@", "#")+") and "+allOf), "0-7", "39-7"},
	} {
		t.Run(name, func(t *testing.T) {
			before := heapMiB()
			table := mustCompile(t, rules.Logs, drop("r", c.conditions...))
			assert.Less(t, heapMiB()-before, 96)

			core, logs := observer.New(zap.InfoLevel)
			telemetry, counts := counted(zap.New(core))
			applier := rules.NewApplier[plog.Logs](table, telemetry)
			rules.LogWarnings(telemetry.Logger, table)
			assert.Equal(t, 1, logs.FilterMessageSnippet("tried in turn").Len())
			_, err := applier.Apply(t.Context(), records(t, c.first, c.last, c.first+"x", c.last+"x"))
			require.NoError(t, err)
			assert.Equal(t, rulestest.Counts{"items r": 2, "items default": 2}, counts)
		})
	}
}

func TestLongRunOfEqualitiesIsIndexedOnlySoDeep(t *testing.T) {
	conditions := numbered(4, strings.Join(numbered(1000, `log.attributes["k#"] == 1`), " and ")+` and log.body == "#"`)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	mustCompile(t, rules.Logs, drop("r", conditions[:3]...)) // These are too few for an index, so the cost is OTTL's.
	runtime.ReadMemStats(&after)
	unindexed := after.TotalAlloc - before.TotalAlloc
	table := mustCompile(t, rules.Logs, drop("r", conditions...))
	runtime.ReadMemStats(&before)
	assert.Less(t, before.TotalAlloc-after.TotalAlloc, 2*unindexed)

	batch := records(t, "3", "4")
	for _, record := range batch.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
		for _, key := range numbered(1000, "k#") {
			record.Attributes().PutInt(key, 1)
		}
	}
	result, err := rules.NewApplier[plog.Logs](table, uncounted()).Apply(t.Context(), batch)
	require.NoError(t, err)
	assert.EqualValues(t, 1, result.Parts[0].Items)
}

// Compiled, the patterns of the first table take over 60 MiB. Those of the second only look as if they would.
func TestPatternsWithLongRepeatsAreAcceptedAndCompiledOnlyWhenNeeded(t *testing.T) {
	for _, conditions := range [][]string{
		numbered(500, `IsMatch(log.body, "^user#=[a-z]{900}$")`),
		numbered(100, `IsMatch(log.body, "user#=[\\p{L}\\p{N}]{1,255}")`),
	} {
		before := heapMiB()
		applier := rules.NewApplier[plog.Logs](mustCompile(t, rules.Logs, drop("r", conditions...)), uncounted())
		result, err := applier.Apply(t.Context(), records(t, "user7="+strings.Repeat("a", 900), "user7=!"))
		require.NoError(t, err)
		assert.Equal(t, records(t, "user7=!"), result.Parts[0].Batch)
		assert.Less(t, heapMiB()-before, 16)
		runtime.KeepAlive(applier)
	}
}
