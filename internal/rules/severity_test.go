// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

func TestRuleThatDropsAnErrorWithoutANumberGetsAWarning(t *testing.T) {
	for condition, warns := range map[string]bool{
		`log.severity_number < SEVERITY_NUMBER_INFO`:                         true,
		`log.severity_number <= SEVERITY_NUMBER_DEBUG4`:                      true,
		`log.severity_number < SEVERITY_NUMBER_FATAL`:                        true,
		`9 > log.severity_number`:                                            true,
		`log.severity_number < 8.5`:                                          true,
		`not (log.severity_number >= SEVERITY_NUMBER_WARN)`:                  true,
		`log.severity_number != SEVERITY_NUMBER_ERROR`:                       true,
		`Int(log.severity_number) < 9`:                                       true,
		`log.severity_number - 9 < 0`:                                        true,
		`IsMatch(log.severity_number, "^[0-8]$")`:                            true,
		`log.severity_number < 9 and log.severity_number != nil`:             true,
		`scope.name == "a" and log.severity_number < 9`:                      true,
		`(log.severity_number < 9 or log.body == "a") and 1 == 1`:            true,
		`(log.severity_number < 9 or log.body == "a") and scope.name == "b"`: true,

		`log.severity_number < 9 and log.severity_number != SEVERITY_NUMBER_UNSPECIFIED`: false,
		`log.severity_number > 0 and log.severity_number < 9`:                            false,
		`log.severity_number < 9 and IsMatch(log.severity_text, "(?i)debug")`:            false,
		`log.severity_number < 9 and ToLowerCase(log.severity_text) == "debug"`:          false,
		`log.severity_number == SEVERITY_NUMBER_DEBUG`:                                   false,
		`log.severity_number == SEVERITY_NUMBER_UNSPECIFIED`:                             false,
		`log.attributes["severity_number"] < 9`:                                          false,
		`true`:                                                                           false,
	} {
		warning := mustCompile(t, rules.Logs, drop("r", condition)).SeverityWarnings()["r"]
		assert.Equal(t, warns, warning != "", condition)
	}
}

func TestSeverityWarningFollowsTheWholeTable(t *testing.T) {
	low, high := drop("low", `log.severity_number < 9`), keep("high", `log.severity_number >= 13`)
	for name, c := range map[string]struct {
		table rules.FilterTable
		want  []string
	}{
		"a bare path":            {rules.FilterTable{Rules: []rules.Rule{with(drop("low", `severity_number < 9`), inContext("log"))}}, []string{"low"}},
		"a dry run":              {rules.FilterTable{Rules: []rules.Rule{with(low, dryRun)}}, []string{"low"}},
		"the default drops":      {rules.FilterTable{Default: rules.Drop, Rules: []rules.Rule{high}}, []string{"high"}},
		"a later rule drops":     {rules.FilterTable{Rules: []rules.Rule{high, drop("chatty", `scope.name == "a"`)}}, []string{"high"}},
		"nothing drops":          {rules.FilterTable{Rules: []rules.Rule{high}}, nil},
		"only debug is dropped":  {rules.FilterTable{Rules: []rules.Rule{high, drop("debug", `log.severity_text == "DEBUG"`)}}, nil},
		"kept for its number":    {rules.FilterTable{Rules: []rules.Rule{keep("none", `log.severity_number == 0`), low}}, nil},
		"kept for its text":      {rules.FilterTable{Rules: []rules.Rule{keep("bad", `IsMatch(log.severity_text, "ERROR|FATAL")`), low}}, nil},
		"kept only in a dry run": {rules.FilterTable{Rules: []rules.Rule{with(keep("none", `log.severity_number == 0`), dryRun), low}}, []string{"low"}},
	} {
		table, err := compile(rules.Logs, ottl.IgnoreError, c.table)
		require.NoError(t, err)
		assert.Equal(t, c.want, slices.Sorted(maps.Keys(table.SeverityWarnings())), name)
	}
}

func TestRouteThatMissesAnErrorWithoutANumberGetsAWarning(t *testing.T) {
	cfg := rules.RouteConfig{Logs: rules.RouteTable{Rules: []rules.RouteRule{{
		Rule:      rules.Rule{Name: "alerts", Conditions: []string{`log.severity_number >= SEVERITY_NUMBER_ERROR`}},
		Pipelines: []pipeline.ID{pipeline.NewID(pipeline.SignalLogs)},
	}}}}
	table, err := cfg.Compile(rules.Logs)
	require.NoError(t, err)
	assert.Contains(t, table.SeverityWarnings()["alerts"], "it misses a record with severity_text ERROR and no severity_number")
}
