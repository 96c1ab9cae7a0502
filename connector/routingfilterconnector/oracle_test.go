// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/rulestest"
)

func TestEveryItemArrivesWhereItsRuleSaysWithEveryField(t *testing.T) {
	t.Run("metrics", agreeWithOracle[pmetric.Metrics])
	t.Run("logs", agreeWithOracle[plog.Logs])
	t.Run("traces", agreeWithOracle[ptrace.Traces])
	t.Run("profiles", agreeWithOracle[pprofile.Profiles])
}

func agreeWithOracle[B rules.Batch](t *testing.T) {
	t.Parallel()
	split := 0
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { split += checkSeed[B](t, seed) })
	}
	assert.Greater(t, split, 20, "too few batches were split for agreement to mean much")
}

// checkSeed returns the number of batches of which two pipelines got different parts.
func checkSeed[B rules.Batch](t *testing.T, seed uint64) (split int) {
	signal := rules.SignalOf[B]()
	g := rulestest.NewGenerator(seed)
	random := rand.New(rand.NewPCG(seed, 1))
	ids := pipelineIDs(t, signal, "a", "b", "c", "d")
	some := func() []pipeline.ID {
		return slices.DeleteFunc(slices.Clone(ids), func(pipeline.ID) bool { return random.IntN(3) > 0 })
	}
	mode := []ottl.ErrorMode{ottl.IgnoreError, ottl.SilentError, ottl.PropagateError}[seed%3]
	list := g.Rules(signal)
	oracle, err := rulestest.NewOracle(signal, mode, list) // It shares list, and so sees the actions set below.
	require.NoError(t, err)

	table := Table{DefaultPipelines: some()}
	var destinations [][]pipeline.ID
	for i := range list {
		to := some()
		list[i].Action = Route
		if len(to) == 0 || oracle.OnEvents(i) {
			list[i].Action = Drop
			to = nil
		}
		table.Rules = append(table.Rules, Rule{Rule: list[i], Pipelines: to})
		destinations = append(destinations, to)
	}
	destinations = append(destinations, table.DefaultPipelines)
	cfg := &Config{}
	cfg.ErrorMode = mode
	*map[rules.Signal]*Table{rules.Metrics: &cfg.Metrics, rules.Logs: &cfg.Logs, rules.Traces: &cfg.Traces, rules.Profiles: &cfg.Profiles}[signal] = table
	require.NoError(t, cfg.Validate())
	b := start[B](t, cfg, ids)

	for range 5 {
		batch := rulestest.Batch[B](g)
		var wants []rulestest.Outcome[B]
		for _, id := range ids {
			wants = append(wants, rulestest.Expect(oracle, batch,
				func(i int) bool { return slices.Contains(destinations[i], id) }, func(i int) bool { return len(destinations[i]) == 0 }))
		}
		clear(b.got)
		before := b.counts(t)
		err := b.consume(t.Context(), batch)
		if wants[0].Refused {
			require.True(t, consumererror.IsPermanent(err), "%v", err)
			require.Empty(t, b.got)
			continue
		}
		require.NoError(t, err)
		require.Equal(t, wants[0].Counts, b.counts(t).Since(before))

		texts := map[string]bool{}
		for i, id := range ids {
			got := b.got[id.Name()]
			require.Equal(t, rulestest.Text(wants[i].Batch), rulestest.Text(got), "%s, of %+v", id, table)
			if got == nil {
				continue
			}
			texts[rulestest.Text(got)] = true
			if profiles, ok := any(*got).(pprofile.Profiles); ok && !wants[i].Whole {
				require.Empty(t, rulestest.Leftovers(profiles), id)
			}
		}
		if len(texts) > 1 {
			split++
		}
	}
	return split
}
