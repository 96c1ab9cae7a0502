// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package explain

import (
	"fmt"
	"io"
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

// row is what is known of one rule, or of the default.
type row struct {
	rules.RuleInfo
	explain.RuleReport
}

// totals is the size of the data that a table got.
type totals struct {
	items int64
	bytes float64
}

func (t *table) report(batches map[rules.Signal]int, shown int) string {
	infos := append(slices.Clone(t.compiled.Rules()), t.compiled.Default())
	var rows []row
	var total totals
	for i, r := range t.preview.Report() {
		rows = append(rows, row{infos[i], r})
		// These two leave their items to a later rule, which counts them again.
		if !infos[i].DryRun && infos[i].Action != rules.Copy {
			total.items += r.Items
			total.bytes += r.Bytes
		}
	}
	hasData := batches[t.signal] > 0

	var out strings.Builder
	fmt.Fprintf(&out, "%s, %s", text.Printable(t.component), t.signal)
	if path := rules.FileOf(t.compiled); path != "" {
		fmt.Fprintf(&out, ", from %s", text.Printable(path))
	}
	switch {
	case hasData:
		fmt.Fprintf(&out, ": %s in %.0f bytes", text.Count(total.items, itemsOf[t.signal]), total.bytes)
	case batches != nil:
		fmt.Fprintf(&out, ": the data holds no %s", t.signal)
	}
	out.WriteString("\n")
	t.writeColumns(&out, rows, hasData, total)

	if t.compiled.OverBudget() {
		out.WriteString("\n  warning: the memory for indexing patterns and lists is full, so the remaining conditions are tried in turn\n")
	}
	for _, check := range t.ringChecks {
		if warning := check.warning(); hasData && warning != "" {
			fmt.Fprintf(&out, "\n  warning: %s\n", text.Printable(warning))
		}
	}
	severityWarnings := t.compiled.SeverityWarnings()
	for _, r := range rows {
		lines := r.remarks(severityWarnings[r.RuleInfo.Name])
		if hasData {
			lines = append(lines, r.findings(itemsOf[t.signal], shown)...)
		}
		if len(lines) > 0 {
			fmt.Fprintf(&out, "\n  %s\n", text.Printable(r.RuleInfo.Name))
			for _, line := range lines {
				fmt.Fprintf(&out, "    %s\n", text.Printable(line))
			}
		}
	}
	return out.String()
}

func (t *table) writeColumns(out io.Writer, rows []row, hasData bool, total totals) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	header := "  RULE\tACTION\tLEVEL\tPATH"
	if hasData {
		header += "\tTAKES\tSHARE\tBYTES\tSAVES\tTIME"
	}
	fmt.Fprintln(columns, header)
	for i, r := range rows {
		isDefault := i == len(rows)-1
		cells := []string{text.Printable(r.RuleInfo.Name), text.Printable(r.action()), "-", "-"}
		if !isDefault {
			cells[2] = r.Level
			cells[3] = r.path()
		}
		if hasData {
			cells = append(cells, takes(r.RuleReport), share(float64(r.Items), float64(total.items)),
				fmt.Sprintf("%.0f", r.Bytes+r.EventBytes), r.saves(total.bytes), t.timing.of(i))
		}
		fmt.Fprintf(columns, "  %s\n", strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // The caller's strings.Builder takes everything.
	if hasData && len(rows) > 2 {
		fmt.Fprintf(out, "  Together the rules take %s for each %s.\n", duration(t.timing.whole), itemsOf[t.signal])
	}
}

func (r row) action() string {
	var words []string
	switch r.Action {
	case rules.Route:
	case rules.Sample:
		words = append(words, fmt.Sprintf("sample %s%%", number(*r.Sample.Percent)))
	case rules.Limit:
		words = append(words, fmt.Sprintf("limit %s/s", number(r.Limit.PerSecond)))
	default:
		words = append(words, string(r.Action))
	}
	if len(r.Pipelines) > 0 {
		var ids []string
		for _, id := range r.Pipelines {
			ids = append(ids, id.String())
		}
		words = append(words, "to "+strings.Join(ids, ", "))
	}
	if r.DryRun {
		words = append(words, "(dry run)")
	}
	return strings.Join(words, " ")
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// path names the slowest way in which a part of the rule is evaluated.
func (r row) path() string {
	switch {
	case len(r.Fallback) > 0:
		return "OTTL"
	case slices.ContainsFunc(r.Patterns, func(p explain.PatternReport) bool { return p.Regexp }):
		return "regexp"
	}
	return "fast"
}

// saves returns the share of all bytes that the rule drops.
func (r row) saves(total float64) string {
	switch r.Action {
	case rules.Drop:
		return share(r.Bytes+r.EventBytes, total)
	case rules.Sample, rules.Limit:
		return share(r.CutBytes, total)
	}
	return "-"
}

// of returns the time of a rule. The default has no conditions, and so no time.
func (t timing) of(rule int) string {
	if rule == len(t.rules) {
		return "-"
	}
	return duration(t.rules[rule])
}

// duration keeps to one unit, so that a costly rule stands out by the length of its number.
func duration(nanoseconds float64) string {
	if nanoseconds < 1 {
		return "<1 ns"
	}
	return fmt.Sprintf("%.0f ns", nanoseconds)
}

func takes(r explain.RuleReport) string {
	s := strconv.FormatInt(r.Items, 10)
	if r.SpanEvents > 0 {
		s += " and " + text.Count(r.SpanEvents, "event")
	}
	return s
}

func share(part, total float64) string {
	if total == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*part/total)
}
