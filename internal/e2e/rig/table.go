// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"fmt"
	"os"
	"text/tabwriter"
)

// Table gathers results beside their targets, and prints them when the test ends.
type Table struct {
	tb TB
	w  *tabwriter.Writer
}

// NewTable begins a table.
func NewTable(tb TB, title string) *Table {
	t := &Table{tb: tb, w: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	fmt.Fprintf(t.w, "\n%s\tmeasured\ttarget\t\n", title)
	tb.Cleanup(func() {
		_ = t.w.Flush()
		fmt.Println()
	})
	return t
}

// Note adds a figure that has no target.
func (t *Table) Note(what, measured string) {
	fmt.Fprintf(t.w, "  %s\t%s\t\t\n", what, measured)
}

// Compare adds a speed beside its target. A miss shows, but fails nothing: times drift with the machine.
func (t *Table) Compare(what, measured, target string, met bool) {
	outcome := "met"
	if !met {
		outcome = "MISSED"
	}
	fmt.Fprintf(t.w, "  %s\t%s\t%s\t%s\n", what, measured, target, outcome)
}

// Check is Compare for a promise: a miss fails the test.
func (t *Table) Check(what, measured, target string, met bool) {
	t.tb.Helper()
	t.Compare(what, measured, target, met)
	if !met {
		t.tb.Errorf("%s: measured %s, target %s", what, measured, target)
	}
}
