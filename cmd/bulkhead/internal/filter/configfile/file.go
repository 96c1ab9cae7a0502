// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package configfile reads the Collector configs of a file together with the place of each
// node and comment, so that errors name a line and edits leave the rest of the
// text as it was. Encoding the tree again would lose blank lines and layout.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/rules/yamlkeys"
)

// File is a parsed file and the edits made to it so far.
type File struct {
	// Configs holds at least one config, in the order of the text.
	Configs []Config
	// Notes tell of configs that could not be read, or that a collector would not read.
	Notes []string
	// Unread counts the configs that could not be read.
	Unread int
	// Documents holds the top node of each YAML document.
	Documents []*yaml.Node

	name     string
	text     string // with LF line ends
	lineEnd  string
	lines    []int // the offset of each line
	comments []*Comment
	edits    []edit
	// inner maps a string that holds a config to the top node of that config.
	inner map[*yaml.Node]*yaml.Node
}

// Parse reads a config, or a file that holds some, in UTF-8 without a byte-order mark. The name is for messages.
func Parse(name string, data []byte) (*File, error) {
	f := &File{name: name, lineEnd: "\n", inner: map[*yaml.Node]*yaml.Node{}}
	text := string(data)
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		f.lineEnd = "\r\n"
	}
	f.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if err := f.indexLines(); err != nil {
		return nil, err
	}
	documents, err := f.documents(f.text)
	if err != nil {
		return nil, err
	}
	f.Documents = documents
	if err := f.findConfigs(documents); err != nil {
		return nil, err
	}
	f.findComments(documents)
	return f, nil
}

// documents returns the top node of each YAML document that has content.
// For a config inside a string, text starts with enough empty lines that its line numbers are those of the file.
func (f *File) documents(text string) (tops []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, f.blameTemplate(text, f.syntaxError(err))
		}
		if err := yamlkeys.Check(&doc); err != nil {
			return nil, f.blameTemplate(text, f.syntaxError(err))
		}
		// Decoding refuses aliases that loop or that expand without bound. Lookup would otherwise follow them.
		if err := doc.Decode(new(any)); err != nil {
			return nil, f.blameTemplate(text, f.decodeError(err))
		}
		if !IsNull(doc.Content[0]) {
			tops = append(tops, doc.Content[0])
		}
	}
	if len(tops) == 0 {
		return nil, fmt.Errorf("%s: the file is empty", f.name)
	}
	return tops, nil
}

// templateAction matches "{{" where it is neither in quotes nor in a comment.
var templateAction = regexp.MustCompile(`(?m)^[^#"'\n]*\{\{`)

// blameTemplate puts the likely cause before err, if the text looks like a Go template.
func (f *File) blameTemplate(text string, err error) error {
	at := templateAction.FindStringIndex(text)
	if at == nil {
		return err
	}
	line := strings.Count(text[:at[0]], "\n") + 1
	return fmt.Errorf(`%s:%d: the "{{" here looks like a template; render it first, as "helm template" does for a chart, and give the result`+
		"\nread as it is: %w", f.name, line, err)
}

// indexLines breaks lines where the YAML parser does.
func (f *File) indexLines() error {
	f.lines = []int{0}
	for i, r := range f.text {
		switch {
		case r == '\n' || r == '\u0085' || r == '\u2028' || r == '\u2029':
			f.lines = append(f.lines, i+utf8.RuneLen(r))
		case r == utf8.RuneError && !strings.HasPrefix(f.text[i:], string(utf8.RuneError)):
			return fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", f.name, len(f.lines))
		case unicode.IsControl(r) && r != '\t':
			return fmt.Errorf("%s:%d: YAML does not allow the control character %U", f.name, len(f.lines), r)
		}
	}
	return nil
}

var unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)

func (f *File) syntaxError(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.HasSuffix(message, "cannot start any token") {
		message += "; is the line indented with a tab, or does a value need quotes?"
	}
	if rest, ok := strings.CutPrefix(message, "line "); ok {
		return fmt.Errorf("%s:%s", f.name, rest)
	}
	// The parser gives no line for an alias without an anchor, nor for an error on the first line.
	line := 1
	if m := unknownAnchor.FindStringSubmatch(message); m != nil {
		if at := regexp.MustCompile(`(?m)^[^#\n]*\*` + regexp.QuoteMeta(m[1]) + `\b`).FindStringIndex(f.text); at != nil {
			line = f.lineAt(at[0])
		}
	}
	return fmt.Errorf("%s:%d: %s", f.name, line, message)
}

func (f *File) decodeError(err error) error {
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		return fmt.Errorf("%s:%s", f.name, strings.TrimPrefix(typeErr.Errors[0], "line "))
	}
	return fmt.Errorf("%s: %s", f.name, strings.TrimPrefix(err.Error(), "yaml: "))
}

// Name is the one that Parse was given.
func (f *File) Name() string { return f.name }

// Errorf returns an error that starts with the file's name and the node's line.
func (f *File) Errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.name, n.Line, fmt.Errorf(format, args...))
}

// Bytes returns the text with the edits applied, and with the line ends that it came with.
func (f *File) Bytes() []byte {
	var out bytes.Buffer
	done := 0
	for _, e := range slices.SortedStableFunc(slices.Values(f.edits), func(a, b edit) int { return a.start - b.start }) {
		out.WriteString(f.text[done:max(done, e.start)])
		out.WriteString(e.text)
		done = max(done, e.end)
	}
	out.WriteString(f.text[done:])
	return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte(f.lineEnd))
}
