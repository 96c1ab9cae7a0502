// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profiles

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report SOURCE | BEFORE AFTER",
		Short: "Say how each run ended, which component allocated the memory, and what to change",
		Long: `Say how each run ended, which component allocated the memory, and what to change.

The text shows the status, the run that best explains it, and a line for each
of the others. A damaged file is named, and the rest is still reported.

It also reads plain heap or CPU profiles, such as those of the pprof extension,
under any file name: two to compare, one alone, or a folder of them.`,
		Example: `  bulkhead profiles report /var/lib/otelcol/profiles --advice advice.yaml
  bulkhead profiles report heap-before heap-after`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with every run in full")
	page := cmd.Flags().String("html", "", "write a self-contained page to `FILE` (- is standard output)")
	advice := cmd.Flags().String("advice", "", "write the advice to `FILE`, as YAML for a second --config (- is standard output)")
	cmd.MarkFlagsMutuallyExclusive("json", "html", "advice")
	src := sourceWithRunFlag(cmd, "report on this run alone")

	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 && len(args) != 2 {
			return errors.New("report takes one SOURCE (a snapshot directory, a bundle, a URL, a profile or a folder of profiles), or two profiles")
		}
		return nil
	}
	cmd.RunE = withSource(src, func(ctx context.Context, args []string) error {
		built, err := buildReport(ctx, src, args)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return built.WriteJSON(cmd.OutOrStdout())
		case cmd.Flags().Changed("html"):
			src.warnOfProblems(built)
			from := report.Page{Store: src.store, Directory: src.name, Saved: time.Now()}
			return writeFile(cmd, *page, func(w io.Writer) error { return built.WriteHTML(ctx, w, from) })
		case cmd.Flags().Changed("advice"):
			src.warnOfProblems(built)
			return writeAdvice(cmd, *advice, built)
		}
		return built.WriteText(cmd.OutOrStdout())
	})
	return cmd
}

func buildReport(ctx context.Context, src *source, args []string) (*report.Report, error) {
	if len(args) > 1 || isPlain(args[0]) {
		return reportOnPlain(ctx, src, args)
	}
	if err := src.open(ctx, args[0]); err != nil {
		return nil, explainNeither(ctx, args[0], err)
	}
	ids, err := src.runs()
	if err != nil {
		return nil, explainNoRuns(ctx, src, err)
	}
	return report.Build(ctx, src.store, ids, src.location)
}

func writeAdvice(cmd *cobra.Command, path string, built *report.Report) error {
	yaml, applies, err := built.AdviceFile()
	if err != nil {
		return err
	}
	if !applies {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: the advice changes no key by itself; any that there is to follow by hand is in its comments")
	}
	return writeFile(cmd, path, func(w io.Writer) error {
		_, err := io.WriteString(w, yaml)
		return err
	})
}
