// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	// StandardInput is the path that stands for a command's standard input.
	StandardInput = "-"
	// maxSize stops a data file that is given in the config's place.
	maxSize = 16 << 20
)

var otlpJSON = regexp.MustCompile(`^\s*\{\s*"resource(Metrics|Logs|Spans|Profiles)"`)

// Read parses the file that a command was given, and prints the file's notes to standard error.
func Read(cmd *cobra.Command, path string) (*File, error) {
	name, data, err := ReadText(cmd, path)
	if err != nil {
		return nil, err
	}
	file, err := Parse(name, data)
	if err != nil {
		return nil, err
	}
	for _, note := range file.Notes {
		cmd.PrintErrln(text.PrintableLines(note))
	}
	return file, nil
}

// ReadText returns the arguments of Parse for the file that a command was given.
func ReadText(cmd *cobra.Command, path string) (name string, data []byte, err error) {
	err = WithText(cmd, path, func(source string, r io.Reader) error {
		name = source
		data, err = io.ReadAll(io.LimitReader(r, maxSize+1))
		if err != nil {
			return err
		}
		if otlpJSON.Match(data) {
			return fmt.Errorf("%s: this is OTLP data; the first argument is the Collector's config", name)
		}
		if len(data) > maxSize {
			return fmt.Errorf("%s: over %d MiB, which is too large for a config", name, maxSize>>20)
		}
		return nil
	})
	return name, data, err
}

// WithText opens a file as UTF-8, or as its byte-order mark says.
func WithText(cmd *cobra.Command, path string, use func(name string, r io.Reader) error) error {
	name := "standard input"
	source := cmd.InOrStdin()
	if path != StandardInput {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		name = path
		source = f
	}
	return use(name, transform.NewReader(source, unicode.BOMOverride(transform.Nop)))
}

// PrintableError makes an error safe for a terminal, as it may quote a file.
func PrintableError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(text.PrintableLines(err.Error()))
}
