// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"strings"
	"time"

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

func percent(part, whole int64) string { return fmt.Sprintf("%.0f%%", share(part, whole)) }

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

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
	line := fmt.Sprintf("%s, %s of the limit of %s", text.Bytes(r.PeakBytes), percent(r.PeakBytes, r.LimitBytes), text.Bytes(r.LimitBytes))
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
