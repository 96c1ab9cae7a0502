// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package explain

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
	"github.com/bulkhead-otel/bulkhead/internal/rules/explain"
)

var itemsOf = map[rules.Signal]string{
	rules.Metrics: "data point", rules.Logs: "log record", rules.Traces: "span", rules.Profiles: "profile",
}

// Report returns the text for a person, with at most shown values of each pattern.
func (e *Explanation) Report(shown int) string {
	var sections []string
	for i, t := range e.tables {
		if len(t.config.Configs) > 1 && (i == 0 || e.tables[i-1].config != t.config) {
			sections = append(sections, heading(t.config))
		}
		sections = append(sections, t.report(e.batches, shown))
	}
	for _, signal := range rules.Signals {
		if e.batches[signal] > 0 && !slices.ContainsFunc(e.tables, func(t *table) bool { return t.signal == signal }) {
			sections = append(sections, fmt.Sprintf("The data holds %s, for which no routingfilter has a table.\n", signal))
		}
	}
	return strings.Join(sections, "\n")
}

// heading tells the configs of one file apart.
func heading(config configfile.Config) string {
	s := fmt.Sprintf("Config at line %d", config.Root.Line)
	if config.Place != "" {
		s += ": " + text.Printable(config.Place)
	}
	return s + "\n"
}

func (t *table) report(batches map[rules.Signal]int, shown int) string {
	infos := append(slices.Clone(t.compiled.Rules()), t.compiled.Default())
	reports := t.preview.Report()
	hasData := batches[t.signal] > 0
	var total int64
	for i, r := range reports {
		if !infos[i].DryRun {
			total += r.Items
		}
	}

	var out strings.Builder
	fmt.Fprintf(&out, "%s, %s", text.Printable(t.component), t.signal)
	header := "  RULE\tACTION\tLEVEL\tPATH"
	switch {
	case hasData:
		fmt.Fprintf(&out, ": %s", count(total, itemsOf[t.signal]))
		header += "\tTAKES\tSHARE"
	case batches != nil:
		fmt.Fprintf(&out, ": the data holds no %s", t.signal)
	}
	out.WriteString("\n")
	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, header)
	for i, info := range infos {
		level, path := info.Level, "fast"
		if len(info.Fallback) > 0 {
			path = "OTTL"
		}
		if i == len(infos)-1 {
			level, path = "-", "-"
		}
		fmt.Fprintf(columns, "  %s\t%s\t%s\t%s", text.Printable(info.Name), text.Printable(action(info)), level, path)
		if hasData {
			fmt.Fprintf(columns, "\t%s\t%s", takes(reports[i]), share(reports[i].Items, total))
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // A strings.Builder takes everything.

	if t.compiled.OverBudget() {
		out.WriteString("\n  warning: the memory for indexing patterns and lists is full, so the remaining conditions are tried in turn\n")
	}
	severityWarnings := t.compiled.SeverityWarnings()
	for i, info := range infos {
		if lines := details(info, severityWarnings[info.Name], reports[i], hasData, shown); len(lines) > 0 {
			fmt.Fprintf(&out, "\n  %s\n", text.Printable(info.Name))
			for _, line := range lines {
				fmt.Fprintf(&out, "    %s\n", text.Printable(line))
			}
		}
	}
	return out.String()
}

func action(info rules.RuleInfo) string {
	s := string(info.Action)
	if len(info.Pipelines) > 0 {
		var ids []string
		for _, id := range info.Pipelines {
			ids = append(ids, id.String())
		}
		s = "to " + strings.Join(ids, ", ")
	}
	if info.DryRun {
		s += " (dry run)"
	}
	return s
}

func takes(r explain.RuleReport) string {
	s := strconv.FormatInt(r.Items, 10)
	if r.SpanEvents > 0 {
		s += " and " + count(r.SpanEvents, "event")
	}
	return s
}

func share(part, total int64) string {
	if total == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(total))
}

func details(info rules.RuleInfo, severityWarning string, r explain.RuleReport, hasData bool, shown int) []string {
	var lines []string
	for _, warning := range []string{info.Warning, severityWarning} {
		if warning != "" {
			lines = append(lines, "warning: "+warning)
		}
	}
	for _, term := range info.Fallback {
		lines = append(lines, "left to OTTL: "+strings.Join(strings.Fields(term), " "))
	}
	if !hasData {
		return lines
	}
	if r.Errors > 0 {
		lines = append(lines, fmt.Sprintf("%s, the first: %v", count(r.Errors, "error"), r.FirstError))
	}
	for _, p := range r.Patterns {
		values := count(int64(len(p.Values)), "value")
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

func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
