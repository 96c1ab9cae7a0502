// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package explain

import (
	"fmt"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// remarks returns the lines below a table that need no data.
func (r row) remarks(severityWarning string) []string {
	var lines []string
	for _, warning := range []string{r.Warning, severityWarning} {
		if warning != "" {
			lines = append(lines, "warning: "+warning)
		}
	}
	for _, term := range r.Fallback {
		lines = append(lines, "left to OTTL: "+strings.Join(strings.Fields(term), " "))
	}
	for _, p := range r.Patterns {
		switch {
		case p.Regexp && p.Screened:
			lines = append(lines, fmt.Sprintf("left to the regexp engine, for the values that hold its literals: %q", p.Pattern))
		case p.Regexp:
			lines = append(lines, fmt.Sprintf("left to the regexp engine, for every value: %q", p.Pattern))
		}
	}
	if r.Action == rules.Limit {
		line := fmt.Sprintf("a burst of %d", r.Limit.Burst)
		if len(r.Limit.By) > 0 {
			line += fmt.Sprintf(" for each of up to %d keys of %s", r.Limit.MaxKeys, strings.Join(r.Limit.By, ", "))
		}
		lines = append(lines, line)
	}
	return lines
}

// findings returns the lines on what the rule met in the data, with at most shown values of each pattern.
func (r row) findings(item string, shown int) []string {
	var lines []string
	if r.Errors > 0 {
		lines = append(lines, fmt.Sprintf("%s, the first: %v", text.Count(r.Errors, "error"), r.FirstError))
	}
	if r.Action == rules.Sample || r.Action == rules.Limit {
		lines = append(lines, fmt.Sprintf("keeps %s, and drops %d in %.0f bytes", text.Count(r.Items-r.Cut, item), r.Cut, r.CutBytes))
	}
	if len(r.MostCut) > 0 && len(r.Limit.By) > 0 {
		lines = append(lines, "the keys cut most")
		for _, key := range r.MostCut {
			lines = append(lines, fmt.Sprintf("%8d  %q", key.Items, key.Value))
		}
	}
	for _, p := range r.Patterns {
		values := text.Count(len(p.Values), "value")
		if p.Truncated {
			values = "more than " + values
		}
		if p.Negated {
			values += ", under not"
		}
		lines = append(lines, fmt.Sprintf("%q on %s matched %s", p.Pattern, p.Path, values))
		for _, v := range p.Values[:min(shown, len(p.Values))] {
			lines = append(lines, fmt.Sprintf("%8d  %q", v.Items, v.Value))
		}
		if len(p.Values) > shown {
			lines = append(lines, fmt.Sprintf("%8s  %d more; raise --values to see them", "...", len(p.Values)-shown))
		}
	}
	return lines
}
