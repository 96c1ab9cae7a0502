// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Bulkhead is the operator's tool for the pack: it reads snapshot directories,
// ring state, collector configs and the host's processes.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/processes"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/profiles"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/rings"
)

// version is set by "make release".
const version = "v0.1.0"

func main() {
	cmd, err := newRootCommand().ExecuteContextC(context.Background())
	if err == nil {
		return
	}
	if errors.Is(err, check.ErrFindings) {
		os.Exit(1)
	}
	fmt.Fprintln(os.Stderr, "bulkhead:", err)
	if cmd.Name() == check.Name {
		// As with grep and diff, a script can tell trouble from findings.
		os.Exit(2)
	}
	os.Exit(1)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "bulkhead",
		Short:         "Check a config, and look inside what the Bulkhead components store and decide",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(check.Command(version), profiles.Command(), rings.Command(), filter.Command(), processes.Command(), newVersionCommand())
	return root
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "bulkhead %s (%s %s/%s)\n", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
