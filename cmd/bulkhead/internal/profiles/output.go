// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profiles

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"

	"github.com/spf13/cobra"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// writeFile replaces a file only with a whole new one, as the old may be the only copy of the evidence.
func writeFile(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return errors.New("the name of the file to write is empty")
	case "-":
		return write(cmd.OutOrStdout())
	}
	target, flags := fmt.Sprintf("%s.%08x.tmp", path, rand.Uint32()), os.O_CREATE|os.O_EXCL
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		target, flags = path, os.O_TRUNC // Such as /dev/stdout, which a rename would destroy.
	}
	f, err := os.OpenFile(target, os.O_WRONLY|flags, 0o666)
	if err == nil {
		buffered := bufio.NewWriter(f)
		if err = write(buffered); err == nil {
			err = buffered.Flush()
		}
		if err = errors.Join(err, f.Close()); target != path {
			if err == nil {
				err = os.Rename(target, path)
			}
			_ = os.Remove(target)
		}
	}
	if err != nil {
		return fmt.Errorf("writing %s", report.NewProblem(path, err))
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Wrote", text.Printable(path))
	return nil
}
