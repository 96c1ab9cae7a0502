// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/apply"
	"github.com/bulkhead-otel/bulkhead/internal/rules/rulestest"
)

// records returns a log record for each body, under one resource.
func records(t *testing.T, bodies ...any) plog.Logs {
	ld := plog.NewLogs()
	list := ld.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
	for _, body := range bodies {
		require.NoError(t, list.AppendEmpty().Body().FromRaw(body))
	}
	return ld
}

// countsOf applies the rules to batch, and returns the counters.
func countsOf[B rules.Batch](t *testing.T, batch B, list ...rules.Rule) rulestest.Counts {
	telemetry, counts := counted(zap.NewNop())
	_, err := rules.NewApplier[B](mustCompile(t, rules.SignalOf[B](), list...), telemetry).Apply(t.Context(), batch)
	require.NoError(t, err)
	return counts
}

// These are the cases that docs/rules.md lists, so a change in OTTL itself shows here.
func TestValuesCompareAsDocumented(t *testing.T) {
	for _, c := range []struct {
		body      any
		condition string
		holds     bool
	}{
		{nil, `log.body == nil and log.body <= nil and log.body >= nil`, true},
		{[]byte{}, `log.body == nil`, true},
		{"", `log.body == nil`, false},
		{nil, `log.body != 5 and not (log.body < 5)`, true},
		{nil, `log.body >= 5`, false},
		{"5", `log.body == 5 or log.body < 5 or log.body > 5`, false},
		{5, `log.body == 5.0`, true},
		{1<<53 + 1, `log.body == 9007199254740992`, false},
		{1<<53 + 1, `log.body == 9007199254740992.0`, true},
		{math.NaN(), `log.body != 1.0 and not (log.body <= 1.0 or log.body > 1.0)`, true},
		{"a test b", `IsMatch(log.body, "test")`, true},
		{"a\nb", `IsMatch(log.body, "a.*b")`, false},
		{nil, `IsMatch(log.body, ".*")`, false},
		{503, `IsMatch(log.body, "^5")`, true},
		{[]byte{0xab}, `IsMatch(log.body, "^ab$")`, true},
	} {
		want := rulestest.Counts{map[bool]string{true: "items r", false: "items default"}[c.holds]: 1}
		assert.Equal(t, want, countsOf(t, records(t, c.body), drop("r", c.condition)), "%v: %s", c.body, c.condition)
	}
}

func TestFirstMatchWinsWhateverItsLevel(t *testing.T) {
	ld := records(t, "a", "b", "a")
	counts := countsOf(t, ld, with(drop("dry", "true", `log.body == "a"`), dryRun), keep("item", `log.body == "a"`), drop("resource", `resource.attributes["k"] == nil`))
	assert.Equal(t, rulestest.Counts{"items dry": 3, "items item": 2, "items resource": 1}, counts)
	assert.Equal(t, records(t, "a", "a"), ld)
}

func TestFailureFailsTheWholeConditionButNotTheNext(t *testing.T) {
	const fails = `Len(log.body) > 0`
	assert.Equal(t, rulestest.Counts{"errors r": 1, "items default": 1}, countsOf(t, records(t, 1), drop("r", fails+` or log.body == 1`)))
	assert.Equal(t, rulestest.Counts{"errors r": 1, "items r": 1}, countsOf(t, records(t, 1), drop("r", fails, `log.body == 1`)))
	assert.Equal(t, rulestest.Counts{"items default": 1}, countsOf(t, records(t, 1), drop("r", `log.body == 2 and Len(resource.attributes["k"]) > 0`)),
		"a hoisted term fails only where OTTL would have reached it")
}

func TestImpureTermIsAskedForEachItem(t *testing.T) {
	for _, condition := range []string{`IsMatch(UUID(), "^[0-7]")`, `log.body == nil and IsMatch(UUID(), "^[0-7]")`} {
		counts := countsOf(t, records(t, make([]any, 200)...), drop("half", condition))
		assert.Len(t, counts, 2, "all 200 records went the same way: %s", condition)
	}
}

func TestEventRuleDropsOnlyTheEvent(t *testing.T) {
	td := ptrace.NewTraces()
	spans := td.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for _, name := range []string{"spared", "other"} {
		span := spans.AppendEmpty()
		span.SetName(name)
		span.Events().AppendEmpty().SetName("noise")
	}
	counts := countsOf(t, td, keep("spared", `span.name == "spared"`), drop("noise", `spanevent.name == "noise"`))
	assert.Equal(t, rulestest.Counts{"items spared": 1, "items default": 1, "span_events noise": 1}, counts)
	assert.Equal(t, []int{1, 0}, []int{spans.At(0).Events().Len(), spans.At(1).Events().Len()})
}

func TestProfileWithIndicesOutOfRangeIsNoPanic(t *testing.T) {
	pd := pprofile.NewProfiles()
	pd.Dictionary().StringTable().Append("", "secret")
	list := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles()
	list.AppendEmpty().SampleType().SetTypeStrindex(1)
	list.AppendEmpty().SetPeriod(1) // The next one finds its steps in the decision cache.
	odd := list.AppendEmpty()
	odd.SetPeriod(1)
	odd.AttributeIndices().Append(7, -1)
	odd.Samples().AppendEmpty().SetStackIndex(9)

	counts := countsOf(t, pd, drop("plain", `profile.period == 0`), drop("reads", `profile.attributes["k"] == "a"`))
	assert.Equal(t, rulestest.Counts{"items plain": 1, "items default": 2, "errors reads": 1}, counts)
	assert.Equal(t, []string{""}, pd.Dictionary().StringTable().AsRaw())
	assert.Equal(t, []int32{7, -1}, list.At(1).AttributeIndices().AsRaw())
}

func TestFailuresAreAllCountedAndSeldomLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := []rules.Rule{with(drop("quiet", `Len(log.body) > 0`), func(r *rules.Rule) { r.ErrorMode = ottl.SilentError })}
		for i := range 15 {
			list = append(list, drop(fmt.Sprint("r", i), `Len(log.body) > 0`))
		}
		core, logs := observer.New(zap.DebugLevel)
		telemetry, counts := counted(zap.New(core))
		applier := rules.NewApplier[plog.Logs](mustCompile(t, rules.Logs, list...), telemetry)
		for range 120 {
			_, err := applier.Apply(t.Context(), records(t, 1, 2, 3))
			require.NoError(t, err)
			time.Sleep(time.Second)
		}
		assert.EqualValues(t, 360, counts["errors quiet"])
		assert.EqualValues(t, 360, counts["errors r14"])
		assert.Equal(t, 20, logs.Len(), "ten lines a minute")
		assert.Equal(t, 2, logs.FilterField(zap.String("rule", "r0")).Len())
		assert.Zero(t, logs.FilterField(zap.String("rule", "quiet")).Len())
	})
}

func TestErrorThatQuotesTheDataIsBounded(t *testing.T) {
	table, err := compile(rules.Logs, ottl.PropagateError, rules.FilterTable{Rules: []rules.Rule{drop("r", `Duration(log.body) > Duration("1s")`)}})
	require.NoError(t, err)
	result, err := rules.NewApplier[plog.Logs](table, uncounted()).Apply(t.Context(), records(t, "1ms", strings.Repeat("x", 1<<20), "1ms"))
	require.ErrorContains(t, err, `'logs::rules::0::conditions::0' (rule "r"): `)
	assert.Less(t, len(err.Error()), 1200)
	assert.Equal(t, apply.Result[plog.Logs]{Items: 3}, result)
}

func TestFastPathAllocatesNothingForAnItem(t *testing.T) {
	applier := rules.NewApplier[pmetric.Metrics](mustCompile(t, rules.Metrics,
		with(drop("dry", `datapoint.value_int > 1000`), dryRun),
		drop("some", `resource.attributes["ring"] == 1 and IsMatch(metric.name, "^cpu") and datapoint.attributes["n"] == 300`),
		keep("list", `datapoint.attributes["n"] == 301`, `datapoint.attributes["n"] == 302`, `datapoint.attributes["n"] == 303`, `datapoint.attributes["n"] == 304`),
	), uncounted())
	const resources, runs = 2000, 10
	var batches []pmetric.Metrics
	for range runs + 1 {
		md := pmetric.NewMetrics()
		for i := range resources {
			r := md.ResourceMetrics().AppendEmpty()
			r.Resource().Attributes().PutInt("ring", int64(i%2))
			m := r.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
			m.SetName("cpu.time")
			m.SetEmptySum()
			for n := range 3 {
				m.Sum().DataPoints().AppendEmpty().Attributes().PutInt("n", int64(300+n))
			}
		}
		batches = append(batches, md)
	}
	allocations := testing.AllocsPerRun(runs, func() {
		result, _ := applier.Apply(t.Context(), batches[0])
		batches = batches[1:]
		if result.Parts[0].Items != 3*resources-resources/2 {
			t.Errorf("%d points are left", result.Parts[0].Items)
		}
	})
	assert.LessOrEqual(t, allocations, 1.0, "the list of parts")
}
