// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// printableTraceback keeps the lines of a traceback, and indents them with spaces.
func printableTraceback(s string) string {
	return text.PrintableLines(strings.ReplaceAll(strings.TrimSpace(s), "\t", "    "))
}

func signedSize(bytes int64) string {
	if bytes < 0 {
		return text.Bytes(bytes)
	}
	return "+" + text.Bytes(bytes)
}

func share(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

func percent(part, whole int64) string { return fmt.Sprintf("%.0f%%", min(share(part, whole), 100)) }

// shareOfLimit gives no figure past the limit, which an assumed or a lowered limit can be far below the usage.
func shareOfLimit(used, limit int64) string {
	if used > limit {
		return "over the limit"
	}
	return percent(used, limit) + " of the limit"
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// atTime is a phrase such as " at 2026-03-01 03:00:00 UTC". It is empty for a profile that states no time.
func atTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return " at " + timestamp(t)
}

func andList(items []string) string { return list(items, "and") }

func orList(items []string) string { return list(items, "or") }

// list names the first few items, and counts the others.
func list(items []string, conjunction string) string {
	const shown = 6
	if len(items) > shown {
		items = append(items[:shown-1:shown-1], fmt.Sprintf("%d others", len(items)-shown+1))
	}
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " " + conjunction + " " + items[last]
}

// describe names a component within a sentence, as exactly as it is known: "the otlp_http/vendor exporter".
func describe(c suspect.Component, instance string, candidates []string) string {
	switch {
	case instance != "":
		return "the " + instance + " " + string(c.Kind)
	case len(candidates) > 0:
		return "the " + c.Title() + " (" + orList(candidates) + ")"
	case c.Kind.Configured() || c.Kind == suspect.Library:
		return "the " + c.Title()
	}
	return c.Title()
}

// upperFirst takes a phrase that begins with a word of ours.
func upperFirst(phrase string) string { return strings.ToUpper(phrase[:1]) + phrase[1:] }

// whichInstance is a phrase for a list or a log: the instance, or else the candidates. It is empty if neither is known.
func whichInstance(instance string, candidates []string) string {
	switch len(candidates) {
	case 0:
		return instance
	case 1:
		return "perhaps " + candidates[0]
	}
	return orList(candidates)
}

// shortName leaves out the folders of a function's import path.
func shortName(function string) string {
	path := function
	if i := strings.IndexAny(path, "(["); i >= 0 {
		path = path[:i]
	}
	return function[strings.LastIndexByte(path, '/')+1:]
}

var limitSources = map[string]string{
	"assumed":     "from assumed_limit_mib",
	"cgroup":      "from the cgroup",
	"cgroup_high": "from the cgroup's memory.high",
	"host":        "all of the host's memory",
}

// peakLine describes the peak, and its share of the limit.
func (r *Run) peakLine() string {
	if r.LimitBytes <= 0 {
		return text.Bytes(r.PeakBytes) + ", with no known limit"
	}
	line := fmt.Sprintf("%s, %s of %s", text.Bytes(r.PeakBytes), shareOfLimit(r.PeakBytes, r.LimitBytes), text.Bytes(r.LimitBytes))
	if source, ok := limitSources[r.LimitSource]; ok {
		line += " (" + source + ")"
	}
	return line
}

// who names the collector, as far as the run recorded it.
func (r *Run) who() string {
	if r.Service == "" || r.Host == "" {
		return r.Service + r.Host
	}
	return r.Service + " on " + r.Host
}
