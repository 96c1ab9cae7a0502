// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package hazard finds in a config what a report would blame after the kill.
//
// Each rule looks only at components that are in use, and gives a value that is not known the benefit of the doubt.
// Where the report has advice on the same fault, the rule names that fault, and the fix is that advice.
package hazard

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/advice"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
)

// Level says whether a finding fails the check.
type Level string

// The levels.
const (
	// Hazard can cost the collector its life or its data, and fails the check.
	Hazard Level = "hazard"
	// Upgrade is a better way to do what already works.
	Upgrade Level = "upgrade"
)

// Finding is one thing to change.
type Finding struct {
	// Check is the stable name of the rule.
	Check string `json:"check"`
	Level Level  `json:"level"`
	Line  int    `json:"line"`
	// Instance is the id of a component or of a pipeline.
	Instance string `json:"instance"`
	Reason   string `json:"reason"`
	Fix      Fix    `json:"fix"`

	// fault is what the report would find. Its advice completes Fix.
	fault finding.Finding
}

// Fix has the fields of the report's advice.
type Fix struct {
	Text  string `json:"text"`
	Drops string `json:"drops,omitempty"`
	// Config is YAML with the keys in their place.
	Config string `json:"config,omitempty"`
	// Example says that Config must be fitted by hand. Otherwise it works as a second --config.
	Example bool `json:"example,omitempty"`
}

var rules = []struct {
	check string
	find  func(collector) []Finding
}{
	{"span_metrics_unbounded", unboundedSpanMetrics},
	{"queue_over_limit", largeQueues},
	{"limiter_missing", missingLimiters},
	{"limiter_not_first", lateLimiters},
	{"limiter_mixed_units", mixedLimiters},
	{"limiter_size", missizedLimiters},
	{"no_admission", openReceivers},
	{"process_scraper_uncapped", uncappedScrapers},
	{"chained_filters", chainedFilters},
	{"transform_unbounded_string", unboundedStrings},
	{"batch_in_profiles", batchedProfiles},
	{"detailed_telemetry", detailedTelemetry},
	{"long_retries", longRetries},
	{"pprof_exposed", exposedPprof},
	{"extension_not_enabled", disabledExtensions},
}

// Checks lists the names of the rules.
func Checks() []string {
	names := make([]string, len(rules))
	for i, rule := range rules {
		names[i] = rule.check
	}
	return names
}

// Find returns the findings on a config, by line.
func Find(config effective.Config) []Finding {
	c := newCollector(config)
	findings := []Finding{}
	for _, rule := range rules {
		for _, f := range rule.find(c) {
			f.Check = rule.check
			f.Level = cmp.Or(f.Level, Hazard)
			findings = append(findings, f)
		}
	}
	addAdvice(c, findings)
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings
}

// addAdvice asks about all faults at once, as they share the memory.
func addAdvice(c collector, findings []Finding) {
	var faults []finding.Finding
	var fixes []*Fix
	for i, f := range findings {
		if f.fault.Kind != "" {
			faults = append(faults, f.fault)
			fixes = append(fixes, &findings[i].Fix)
		}
	}
	for i, a := range advice.Foresee(c.Collector, faults) {
		fix := fixes[i]
		fix.Text = strings.TrimSpace(a.Text + " " + fix.Text)
		fix.Drops = a.Drops
		// A rule's own keys are in another section than those of the advice.
		fix.Config = strings.TrimSpace(a.Config + "\n" + fix.Config)
		fix.Example = fix.Example || a.Example
	}
}

// snippet returns YAML that has the value at the path.
func snippet[T string | []string | map[string]string](value T, path ...string) string {
	var node yaml.Node
	// These types can all be encoded, and a strings.Builder takes any write.
	_ = node.Encode(value)
	if node.Kind == yaml.SequenceNode {
		node.Style = yaml.FlowStyle
	}
	for _, inner := range node.Content {
		// Without its tag, a number is written without quotes.
		inner.Tag = ""
		inner.Style = 0
	}
	for _, key := range slices.Backward(path) {
		inner := node
		node = yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, &inner}}
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	_ = encoder.Encode(&node)
	_ = encoder.Close()
	return strings.TrimSuffix(out.String(), "\n")
}
