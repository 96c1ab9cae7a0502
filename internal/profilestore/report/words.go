// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Plain spells out the characters that would act on a terminal or break a log line.
func Plain(s string) string {
	var b strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

func plainLines(s string) string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimSpace(s), "\t", "    "), "\n")
	for i, line := range lines {
		lines[i] = Plain(line)
	}
	return strings.Join(lines, "\n")
}

// Size words a number of bytes.
func Size(bytes int64) string {
	switch size := max(bytes, -bytes); {
	case size >= 10<<30:
		return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30))
	case size >= 10<<20 || size == 0:
		return fmt.Sprintf("%.0f MiB", float64(bytes)/(1<<20))
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
	return fmt.Sprintf("%.0f KiB", float64(bytes)/(1<<10))
}

func signedSize(bytes int64) string {
	if bytes < 0 {
		return Size(bytes)
	}
	return "+" + Size(bytes)
}

// Span words a duration in its two largest units.
func Span(d time.Duration) string {
	s := int64(max(d, 0).Round(time.Second).Seconds())
	both := func(large int64, unit string, small int64, subunit string) string {
		if small == 0 {
			return fmt.Sprintf("%d %s", large, unit)
		}
		return fmt.Sprintf("%d %s %d %s", large, unit, small, subunit)
	}
	switch {
	case s >= 86400:
		return both(s/86400, "d", s%86400/3600, "h")
	case s >= 3600:
		return both(s/3600, "h", s%3600/60, "min")
	case s >= 60:
		return both(s/60, "min", s%60, "s")
	}
	return fmt.Sprintf("%d s", s)
}

func share(part, whole int64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }

func percent(part, whole int64) string { return fmt.Sprintf("%.0f%%", share(part, whole)) }

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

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

// peakLine sets the peak against the limit.
func (r *Run) peakLine() string {
	if r.LimitBytes <= 0 {
		return Size(r.PeakBytes) + ", with no known limit"
	}
	line := fmt.Sprintf("%s, %s of the limit of %s", Size(r.PeakBytes), percent(r.PeakBytes, r.LimitBytes), Size(r.LimitBytes))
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
