// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// That a rule with a warning never matches is part of TestGivesTheAnswersOfFirstMatchOTTL.
func TestUnreachableRuleGetsAWarning(t *testing.T) {
	const (
		a, b, ring = `span.name == "a"`, `span.name == "b"`, `resource.attributes["ring"] == 1`
		event      = `spanevent.name == "e"`
		taken      = `the earlier rule "first" takes everything that it matches`
		never      = "its conditions can never hold"
	)
	for name, c := range map[string]struct {
		first      rules.Rule
		last, want string
	}{
		"after a catch-all":             {keep("first", "true"), a, taken},
		"the same, written another way": {keep("first", ring), `1.0==resource.attributes["ring"]`, taken},
		"narrower":                      {keep("first", ring), a + " and " + ring, taken},
		"one of the alternatives":       {keep("first", a+" or "+b), b, taken},
		"one name of a list":            {keep("first", `IsMatch(span.name, "^(a|b)$")`), b, taken},
		"the events of a taken span":    {keep("first", a), a + " and " + event, taken},
		"two values at once":            {keep("first", ring), a + " and " + b, never},
		"false":                         {keep("first", ring), "false", never},
		"wider":                         {keep("first", a+" and "+ring), ring, ""},
		"one more alternative":          {keep("first", a), a + " or " + b, ""},
		"after a dry run":               {with(drop("first", a), dryRun), a, ""},
		"a span after its events":       {with(drop("first", "true"), inContext("spanevent")), a, ""},
		"a second throw of the dice":    {keep("first", `IsMatch(UUID(), "^0")`), `IsMatch(UUID(), "^0")`, ""},
	} {
		var want []string
		if c.want != "" {
			want = []string{`'traces::rules::1' (rule "last") is unreachable: ` + c.want}
		}
		assert.Equal(t, want, mustCompile(t, rules.Traces, c.first, drop("last", c.last)).Warnings(), name)
	}
	assert.Equal(t, `earlier rules, "one" among them, take everything that it matches`,
		mustCompile(t, rules.Traces, keep("one", a), keep("two", b), drop("both", a, b)).Rules()[2].Warning)
}
