// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package check holds "bulkhead check". The package effective works out what a file's
// collectors will see, hazard judges that, and builderconfig takes the configs of OCB.
package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/builderconfig"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// Name is that of the command.
const Name = "check"

// ErrFindings says that the check ran and failed. The findings have been printed.
var ErrFindings = errors.New("the check has findings")

type options struct {
	asJSON  bool
	limit   int64
	ignore  []string
	version string
}

// Command returns "bulkhead check". The version goes into the lines for a builder config.
func Command(version string) *cobra.Command {
	opts := options{version: version}
	cmd := &cobra.Command{
		Use:   Name + " FILE",
		Short: "Find what in a config would get the collector killed, or what fits a builder config",
		Long: `Find in a Collector config what the report would blame after a kill. Each finding
has a line, the reason and the fix. FILE may also be Helm values or Kubernetes
manifests, of which each config is checked; or "-" for standard input.

For a builder-config.yaml, tell which components fit its release, and print the lines to add.

The exit status is 0 if there is no hazard, 1 if there is one, and 2 if the file
could not be checked. A finding that is merely an upgrade does not fail the check.`,
		Example: `  bulkhead check config.yaml --memory-limit 512MiB
  helm template my-release my-chart | bulkhead check -
  bulkhead check builder-config.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("usage: %s", cmd.UseLine())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			failed, err := run(cmd, args[0], opts)
			if err == nil && failed {
				return ErrFindings
			}
			return configfile.PrintableError(err)
		},
	}
	cmd.Flags().BoolVar(&opts.asJSON, "json", false, "print JSON")
	cmd.Flags().Func("memory-limit", "the `size` at which the collector is killed, such as 512MiB (default: what the file states)", func(size string) (err error) {
		opts.limit, err = effective.ParseLimit(size)
		return err
	})
	cmd.Flags().StringArrayVar(&opts.ignore, "ignore", nil, "leave out the findings of a `CHECK`, or of CHECK:INSTANCE; may be repeated")
	return cmd
}

func run(cmd *cobra.Command, path string, opts options) (failed bool, err error) {
	name, data, err := configfile.ReadText(cmd, path)
	if err != nil {
		return false, err
	}
	if builderconfig.Is(data) {
		return runOnBuilderConfig(cmd.OutOrStdout(), path, name, data, opts)
	}
	file, err := configfile.Parse(name, data)
	if err != nil {
		return false, err
	}
	r, err := newReport(file, opts)
	if err != nil {
		return false, err
	}
	if opts.asJSON {
		err = writeJSON(cmd.OutOrStdout(), r)
	} else {
		_, err = io.WriteString(cmd.OutOrStdout(), r.text())
	}
	if err == nil && r.Hazards == 0 && file.Unread > 0 {
		err = fmt.Errorf("%s: %s could not be read, as the notes say", name, text.Count(file.Unread, "config"))
	}
	return r.Hazards > 0, err
}

func runOnBuilderConfig(out io.Writer, path, name string, data []byte, opts options) (failed bool, err error) {
	if opts.limit > 0 || len(opts.ignore) > 0 {
		return false, fmt.Errorf("%s is a builder config, and --memory-limit and --ignore are for a collector's", name)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return false, err
	}
	r, err := builderconfig.Check(name, data, builderconfig.Options{Version: opts.version, Dir: dir})
	if err != nil {
		return false, err
	}
	if opts.asJSON {
		return len(r.Findings) > 0, writeJSON(out, r)
	}
	return len(r.Findings) > 0, r.WriteText(out)
}

func writeJSON[R *report | *builderconfig.Report](out io.Writer, r R) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}
