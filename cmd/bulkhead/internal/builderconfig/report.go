// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"fmt"
	"io"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// Report is the result for one builder config. Its JSON fields are a public interface.
type Report struct {
	File string `json:"file"`
	// Release is the Collector release of the build, and ReleaseLine the first line that names it. Both are zero if none does.
	Release     string      `json:"release,omitempty"`
	ReleaseLine int         `json:"release_line,omitempty"`
	Components  []Component `json:"components"`
	// Add is the YAML for each component that the file lacks and that would not raise its build.
	Add      string    `json:"add"`
	Notes    []string  `json:"notes"`
	Findings []Finding `json:"findings"`
}

// Component is one of the pack's components, and how it suits the build.
type Component struct {
	Module string `json:"module"`
	Fit    Fit    `json:"fit"`
	// Oldest and Newest are the ends of the component's window of Collector releases.
	Oldest string `json:"oldest"`
	Newest string `json:"newest"`
	// Line is zero if the file lacks the component.
	Line int `json:"line,omitempty"`
}

// Fit says where a build's release lies from a component's window.
type Fit string

const (
	// Fits is for a release inside the window.
	Fits Fit = "fits"
	// TooNew is for a component that would raise the build.
	TooNew Fit = "too_new"
	// Untested is for a release that is newer than the window.
	Untested Fit = "untested"
	// Unknown is for a file that names no release.
	Unknown Fit = "unknown"
)

// Finding is something in the file that would break or change the build.
type Finding struct {
	Line   int    `json:"line"`
	Check  string `json:"check"`
	Reason string `json:"reason"`
	Fix    string `json:"fix"`
}

// WriteText prints the report for a terminal.
func (r *Report) WriteText(w io.Writer) error {
	var out strings.Builder
	if r.Release != "" {
		fmt.Fprintf(&out, "%s builds Collector %s (line %d).\n", r.File, r.Release, r.ReleaseLine)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&out, note)
	}

	const row = "%-35s%-10s%-22s%s"
	fmt.Fprintf(&out, "\n"+row+"\n", "COMPONENT", "FIT", "WINDOW", "IN THE FILE")
	for _, c := range r.Components {
		place := "no"
		if c.Line != 0 {
			place = fmt.Sprintf("line %d", c.Line)
		}
		fit := strings.ReplaceAll(string(c.Fit), "_", " ")
		fmt.Fprintf(&out, row+"\n", strings.TrimPrefix(c.Module, pack), fit, c.Oldest+" to "+c.Newest, place)
	}

	if r.Add != "" {
		fmt.Fprintf(&out, "\nAdd the components that you want to the lists of these names:\n\n%s", r.Add)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(&out, "\n%s:%d: %s [%s]\n  Fix: %s\n", r.File, f.Line, f.Reason, f.Check, f.Fix)
	}
	_, err := io.WriteString(w, text.PrintableLines(out.String()))
	return err
}
