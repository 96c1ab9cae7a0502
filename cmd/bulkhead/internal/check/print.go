// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"fmt"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// text begins each finding with FILE:LINE, which editors and CI systems turn into a link.
func (r *report) text() string {
	var b strings.Builder
	line := func(format string, args ...any) { b.WriteString(text.Printable(fmt.Sprintf(format, args...)) + "\n") }
	for _, f := range r.Findings {
		instance := f.Instance
		if f.Place != "" {
			instance += " (" + f.Place + ")"
		}
		line("%s:%d: %s: %s [%s]", r.File, f.Line, f.Level, instance, f.Check)
		line("  %s", f.Reason)
		line("  Fix: %s", f.Fix.Text)
		if f.Fix.Drops != "" {
			line("  Cost: %s", f.Fix.Drops)
		}
		if f.Fix.Example {
			line("  Fit this to your config by hand:")
		}
		for config := range strings.Lines(f.Fix.Config) {
			line("    %s", strings.TrimSuffix(config, "\n"))
		}
		line("")
	}
	for _, note := range r.Notes {
		b.WriteString("Note: " + text.PrintableLines(note) + "\n")
	}
	for _, c := range r.Configs {
		line("%s", c.limitSentence())
	}
	summary := fmt.Sprintf("%s and %s in %s", text.Count(r.Hazards, "hazard"), text.Count(r.Upgrades, "upgrade"), text.Count(len(r.Configs), "config"))
	if r.Ignored > 0 {
		summary += fmt.Sprintf(", and %d ignored", r.Ignored)
	}
	line("%s.", summary)
	return b.String()
}

func (c checked) limitSentence() string {
	subject := "The config"
	if c.Place != "" {
		subject += " (" + c.Place + ")"
	}
	switch {
	case c.MemoryLimit == 0:
		return subject + " has no known memory limit: give --memory-limit to check the sizes of its queues and its memory_limiter."
	case c.MemoryLimitLine == 0:
		return fmt.Sprintf("%s was checked for a memory limit of %s.", subject, text.Bytes(c.MemoryLimit))
	}
	return fmt.Sprintf("%s was checked for a memory limit of %s, from line %d.", subject, text.Bytes(c.MemoryLimit), c.MemoryLimitLine)
}
