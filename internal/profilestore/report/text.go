// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// WriteJSON writes every run in full.
func (r *Report) WriteJSON(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(r)
}

// WriteText writes the run that matters most in full, and a line for each other one.
func (r *Report) WriteText(w io.Writer) error {
	out := bufio.NewWriter(w)
	featured, others := r.featured()
	if featured == nil {
		fmt.Fprintln(out, "There are no readable runs.")
	} else {
		// Of a single dead run, the verdict says all that the status would.
		if len(others) > 0 || featured.Outcome == profilestore.Running {
			fmt.Fprintf(out, "%s\n\n", strings.TrimSpace(r.Status.Present+"\n"+r.Status.Pattern))
		}
		featured.writeText(out)
	}
	if len(others) > 0 {
		fmt.Fprintln(out, "\nOther runs (--run ID shows one in full)")
		table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
		for i := range others {
			run := &others[i]
			fmt.Fprintf(table, "  %s\t%s\t%s\t%s\n", run.ID, run.Outcome, text.Bytes(run.PeakBytes), run.Cause)
		}
		_ = table.Flush() // out keeps the error.
	}
	var problems []string
	for _, p := range r.AllProblems() {
		problems = append(problems, p.String())
	}
	writeList(out, "Files that could not be used", problems)
	return out.Flush()
}

// AllProblems adds the problems of each run to those of the report.
func (r *Report) AllProblems() []Problem {
	all := slices.Clone(r.Problems)
	for i := range r.Runs {
		all = append(all, r.Runs[i].Problems...)
	}
	return all
}

func (r *Run) writeText(out io.Writer) {
	fmt.Fprintf(out, "%s\n%s\n", r.Verdict, r.Cause)
	if r.Outcome != "" {
		r.writeFacts(out)
	}
	if r.Traceback != "" {
		const maxLines = 30
		lines := strings.SplitN(r.Traceback, "\n", maxLines+1)
		if len(lines) > maxLines {
			lines[maxLines] = "... (--json has more)"
		}
		fmt.Fprintf(out, "\nTraceback\n  %s\n", strings.Join(lines, "\n  "))
	}
	r.writeSuspects(out)
	r.writeCPU(out)
	r.writeConfigChanges(out)
	if len(r.Advice) > 0 {
		fmt.Fprintln(out, "\nWhat to change")
	}
	for _, a := range r.Advice {
		fmt.Fprintf(out, "  - %s\n", a.Text)
		if a.Drops != "" {
			fmt.Fprintf(out, "    The cost: %s\n", a.Drops)
		}
		if a.Config != "" {
			fmt.Fprintf(out, "      %s\n", strings.ReplaceAll(a.Config, "\n", "\n      "))
		}
	}
	writeList(out, "Evidence", r.Evidence)
	writeList(out, "What this report cannot know", r.Unknowns)
	if len(r.Commands) > 0 {
		fmt.Fprintln(out, "\nCommands")
	}
	for _, c := range r.Commands {
		fmt.Fprintf(out, "  # %s\n  %s\n", c.Purpose, c.Line)
	}
}

func (r *Run) writeFacts(out io.Writer) {
	fmt.Fprintf(out, "\n  Run        %s\n", r.ID)
	if who := r.who(); who != "" {
		fmt.Fprintf(out, "  Collector  %s\n", who)
	}
	fmt.Fprintf(out, "  Outcome    %s\n", r.Outcome)
	fmt.Fprintf(out, "  Last seen  %s, %s after its start\n", timestamp(r.LastSeen), text.Duration(r.LastSeen.Sub(r.Started)))
	fmt.Fprintf(out, "  Peak       %s\n", r.peakLine())
}

func (r *Run) writeSuspects(out io.Writer) {
	switch {
	case len(r.Suspects) == 0:
	case r.Profiles.HeapBase == "":
		fmt.Fprintln(out, "\nComponents, by the live heap that they allocated")
	case r.blames():
		fmt.Fprintln(out, "\nSuspects, by the growth of their heap")
	default:
		fmt.Fprintln(out, "\nWhat grew on the heap; none of it is at fault")
	}
	for _, s := range r.Suspects {
		fmt.Fprintf(out, "  %9s  %s%s\n", signedSize(s.GrowthBytes), s.Title, s.note())
		for _, f := range s.Functions {
			fmt.Fprintf(out, "  %20s  %s\n", signedSize(f.GrowthBytes), shortName(f.Name))
		}
	}
}

func (r *Run) blames() bool {
	return slices.ContainsFunc(r.Suspects, func(s Suspect) bool { return s.Blamed })
}

// note says in brackets which instance holds the suspect's memory. It is empty if there is nothing to say.
func (s *Suspect) note() string {
	which := whichInstance(s.Instance, s.Candidates)
	switch {
	case s.HeldDownstream && which != "":
		return " (telemetry that is held further down, in " + which + ")"
	case s.HeldDownstream:
		return " (telemetry that is held further down)"
	case which != "":
		return " (" + which + ")"
	}
	return ""
}

func (r *Run) writeCPU(out io.Writer) {
	if len(r.CPU) > 0 {
		fmt.Fprintln(out, "\nWhere the CPU went")
	}
	for _, c := range r.CPU {
		fmt.Fprintf(out, "  %8.0f%%  %s\n", 100*c.Share, c.label())
	}
}

// label names the component, its instance and its busiest code.
func (c *CPUShare) label() string {
	label := c.Title
	if which := whichInstance(c.Instance, c.Candidates); which != "" {
		label += " (" + which + ")"
	}
	return label + c.where()
}

func (r *Run) writeConfigChanges(out io.Writer) {
	const shown = 20
	if len(r.ConfigChanges) > 0 {
		fmt.Fprintln(out, "\nChanges to the config")
	}
	earlier := max(len(r.ConfigChanges)-shown, 0)
	if earlier > 0 {
		fmt.Fprintf(out, "  ... (--json has %d earlier ones)\n", earlier)
	}
	for _, c := range r.ConfigChanges[earlier:] {
		occasion := "reload"
		if c.Reload == 0 {
			occasion = "start"
		}
		fmt.Fprintf(out, "  %s  %-6s  %s\n", timestamp(c.At), occasion, c)
	}
}

func writeList(out io.Writer, heading string, items []string) {
	if len(items) > 0 {
		fmt.Fprintf(out, "\n%s\n  - %s\n", heading, strings.Join(items, "\n  - "))
	}
}
