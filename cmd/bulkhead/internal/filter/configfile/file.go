// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package configfile reads a Collector config together with the place of each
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
)

// File is a parsed config and the edits made to it so far.
type File struct {
	// Root is the config's top-level mapping.
	Root *yaml.Node

	name     string
	text     string // with LF line ends
	lineEnd  string
	lines    []int // the offset of each line
	comments []*Comment
	edits    []edit
	// A config in a string begins at start in text, and has the rest of the file around it.
	start         int
	before, after string
}

// Parse reads a config, or a file that holds one, in UTF-8 without a byte-order mark. The name is for messages.
func Parse(name string, data []byte) (*File, error) {
	f := &File{name: name, lineEnd: "\n"}
	text := string(data)
	if first, _, _ := strings.Cut(text, "\n"); strings.HasSuffix(first, "\r") {
		f.lineEnd = "\r\n"
	}
	f.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if err := f.indexLines(); err != nil {
		return nil, err
	}

	documents, err := f.documents()
	if err != nil {
		return nil, err
	}
	switch found := embedded(documents); {
	case len(found) > 1:
		return nil, f.Errorf(found[1], "a second config starts here, after that of line %d; give one at a time", found[0].Line)
	case len(found) == 1 && found[0].Kind == yaml.ScalarNode:
		return f.unwrap(found[0])
	case len(found) == 1:
		f.Root = found[0]
	default:
		f.Root = documents[0]
		if i := slices.IndexFunc(documents[1:], func(top *yaml.Node) bool { return !IsNull(top) }); i >= 0 {
			return nil, f.Errorf(documents[1+i], "a second YAML document starts here, and the Collector reads only the first")
		}
	}
	if f.Root.Kind != yaml.MappingNode {
		return nil, f.Errorf(f.Root, "not a Collector config: the top level is not a mapping")
	}
	f.findComments()
	return f, nil
}

// documents returns the top node of each YAML document, of which one at least has content.
func (f *File) documents() (tops []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(f.text))
	for {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, f.syntaxError(err)
		}
		// Decoding finds the aliases that loop or multiply, which a look-up would follow.
		if err := doc.Decode(new(any)); err != nil {
			return nil, f.decodeError(err)
		}
		tops = append(tops, doc.Content[0])
	}
	if !slices.ContainsFunc(tops, func(top *yaml.Node) bool { return !IsNull(top) }) {
		return nil, fmt.Errorf("%s: the file is empty", f.name)
	}
	return tops, nil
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

// Values returns a fresh copy of the config as plain data, with aliases expanded.
func (f *File) Values() (map[string]any, error) {
	var values map[string]any
	if err := f.Root.Decode(&values); err != nil {
		return nil, f.decodeError(err)
	}
	return values, nil
}

// Errorf returns an error that starts with the file's name and the node's line.
func (f *File) Errorf(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f.name, n.Line, fmt.Errorf(format, args...))
}

// Bytes returns the text with the edits applied, and with the line ends that it came with.
func (f *File) Bytes() []byte {
	slices.SortStableFunc(f.edits, func(a, b edit) int { return a.start - b.start })
	var out bytes.Buffer
	out.WriteString(f.before)
	done := f.start
	for _, e := range f.edits {
		out.WriteString(f.text[done:max(done, e.start)])
		out.WriteString(e.text)
		done = max(done, e.end)
	}
	out.WriteString(f.text[done:] + f.after)
	return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte(f.lineEnd))
}
