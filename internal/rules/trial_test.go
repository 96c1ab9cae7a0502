// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

func TestTrialListsWhatEachPatternMatched(t *testing.T) {
	table := mustCompile(t, rules.Logs,
		keep("exact", `log.body == "api.v0"`),
		drop("careless", `IsMatch(log.body, "api.*")`),
		drop("others", `not IsMatch(log.body, "^db")`))
	ld := records(t, "api.v0", "rapid", "api.v1", "api.v1", "capital", "db", "web")
	assert.Equal(t, []rules.RuleReport{
		{Name: "exact", Items: 1},
		{Name: "careless", Items: 4, Patterns: []rules.PatternReport{
			{Path: "log.body", Pattern: "api.*", Values: []rules.ValueCount{{Value: "api.v1", Items: 2}, {Value: "rapid", Items: 1}}, Truncated: true},
		}},
		{Name: "others", Items: 1, Patterns: []rules.PatternReport{
			{Path: "log.body", Pattern: "^db", Negated: true, Values: []rules.ValueCount{{Value: "db", Items: 1}}},
		}},
		{Name: "default", Items: 1},
	}, try(t.Context(), table, 2, ld))
}
