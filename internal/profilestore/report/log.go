// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"strings"
)

// Field is one attribute of a log record.
type Field struct{ Key, Value string }

// LogFields is the post-mortem, less its Verdict, as the attributes of one log
// record. Empty ones are left out.
func (r *Run) LogFields() []Field {
	var advice, problems []string
	for _, a := range r.Advice {
		advice = append(advice, a.Text)
	}
	for _, p := range r.Problems[:min(len(r.Problems), 3)] {
		problems = append(problems, p.String())
	}
	crash, _, _ := strings.Cut(r.Traceback, "\n")
	var fields []Field
	for _, f := range []Field{
		{"run", r.ID},
		{"outcome", string(r.Outcome)},
		{"cause", r.Cause},
		{"last_seen", timestamp(r.LastSeen)},
		{"peak", r.peakLine()},
		{"crash", fmt.Sprintf("%.300s", crash)},
		{"suspects", r.TopSuspects()},
		{"advice", strings.Join(advice, " ")},
		{"unknowns", strings.Join(r.Unknowns, " ")},
		{"confirm", r.command(commandConfirm)},
		{"pprof", r.command(commandFlame)},
		{"problems", strings.Join(problems, "; ")},
	} {
		if f.Value != "" {
			fields = append(fields, f)
		}
	}
	return fields
}

// TopSuspects puts the three largest suspects on one line.
func (r *Run) TopSuspects() string {
	var top []string
	for _, s := range r.Suspects[:min(len(r.Suspects), 3)] {
		top = append(top, fmt.Sprintf("%s %s in %s", s.Title, signedSize(s.GrowthBytes), shortName(s.Function)))
	}
	return strings.Join(top, "; ")
}

func (r *Run) command(name string) string {
	for _, c := range r.Commands {
		if c.Name == name {
			return c.Line
		}
	}
	return ""
}
