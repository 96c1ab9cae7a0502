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

// writeFile writes to the FILE of a flag, where "-" is standard output.
func writeFile(cmd *cobra.Command, path string, write func(io.Writer) error) error {
	switch path {
	case "":
		return errors.New("the name of the file to write is empty")
	case "-":
		return write(cmd.OutOrStdout())
	}
	if err := replaceFile(path, write); err != nil {
		return fmt.Errorf("writing %s", report.NewProblem(path, err))
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "Wrote", text.Printable(path))
	return nil
}

// replaceFile replaces a file only with a whole new one, as the old may be the only copy of the evidence.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		// A rename would destroy a link or a special file, such as /dev/stdout.
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0o666)
		if err != nil {
			return err
		}
		return writeAndClose(f, write)
	}
	temp := fmt.Sprintf("%s.%08x.tmp", path, rand.Uint32())
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	defer os.Remove(temp)
	if err := writeAndClose(f, write); err != nil {
		return err
	}
	return os.Rename(temp, path)
}

func writeAndClose(f *os.File, write func(io.Writer) error) error {
	buffered := bufio.NewWriter(f)
	err := write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	return errors.Join(err, f.Close())
}
