// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profiles

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list SOURCE", Short: "List the runs, newest first, or one run's snapshots"}
	src := sourceWithRunFlag(cmd, "list the snapshots of this run")
	return onSource(cmd, src, func(context.Context) error {
		ids, err := src.runs()
		if err != nil {
			return err
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		if src.runID == "" {
			fmt.Fprintln(table, "RUN\tOUTCOME\tSERVICE\tLAST SEEN (UTC)\tRAN FOR\tPEAK\tLIMIT\tSNAPSHOTS")
		}
		for _, id := range ids {
			if err := src.list(table, id); err != nil && !errors.Is(err, fs.ErrNotExist) {
				src.warn(report.NewProblem(id, err))
			}
		}
		return table.Flush()
	})
}

// list writes a line for the run, or with --run a line for each of its snapshots.
func (s *source) list(table io.Writer, id string) error {
	run, err := s.store.Summary(id)
	if err != nil {
		return err
	}
	for _, p := range run.Problems {
		s.warnOfFile(p)
	}
	if s.runID == "" {
		writeRun(table, run)
		return nil
	}
	fmt.Fprintln(table, "SNAPSHOT\tTRIGGER\tMEMORY\tLIVE HEAP\tGOROUTINES\tPROFILES")
	return s.store.EachSnapshot(id, 0, func(snapshot profilestore.Snapshot) error {
		writeSnapshot(table, snapshot)
		return nil
	})
}

func writeRun(table io.Writer, run *profilestore.Run) {
	limit := "-"
	if run.Limit.Bytes > 0 {
		limit = text.Bytes(run.Limit.Bytes)
	}
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%d\n", run.ID, run.Outcome, text.Printable(run.Service.Name),
		run.LastSeen().UTC().Format(time.DateTime), text.Duration(run.LastSeen().Sub(run.Started)),
		text.Bytes(run.Peak().Usage), limit, run.SnapshotCount)
}

func writeSnapshot(table io.Writer, s profilestore.Snapshot) {
	var kinds []string
	for _, p := range s.Profiles {
		kinds = append(kinds, string(p.Kind))
	}
	memory := "-\t-\t-"
	if m := s.Memory; !m.Time.IsZero() {
		memory = fmt.Sprintf("%s\t%s\t%d", text.Bytes(m.Usage), text.Bytes(m.HeapLive), m.Goroutines)
	}
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", s.Name, s.Trigger, memory, strings.Join(kinds, ","))
}
