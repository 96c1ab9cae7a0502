// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profiles

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/bundle"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/web"
)

func bundleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bundle SOURCE",
		Short: "Pack the evidence into one file, to keep or to attach to a bug report",
	}
	output := cmd.Flags().StringP("output", "o", web.BundlePath, "write to `FILE` (- is standard output)")
	src := sourceWithRunFlag(cmd, "pack this run alone")
	return onSource(cmd, src, func(context.Context) error {
		ids, err := src.runs()
		if err != nil {
			return err
		}
		return writeFile(cmd, *output, func(w io.Writer) error {
			return bundle.Write(w, src.store, ids, src.warnOfFile)
		})
	})
}
