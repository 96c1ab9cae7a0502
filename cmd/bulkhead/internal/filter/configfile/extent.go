// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// The YAML parser tells where a node starts. This file finds where it ends.

const (
	quoted      = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	blockScalar = yaml.LiteralStyle | yaml.FoldedStyle
)

// Offset returns where a node starts in the text: at its anchor or tag, if it has one.
func (f *File) Offset(n *yaml.Node) int {
	if n.Line > len(f.lines) {
		return len(f.text)
	}
	offset := f.lines[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(f.text[offset:])
		offset += size
	}
	return offset
}

// body returns where a node starts, past its anchor and tag.
func (f *File) body(n *yaml.Node) int {
	offset := f.Offset(n)
	for f.at(offset, "&!") {
		offset = f.skipBlank(f.skipWord(offset), "")
	}
	return offset
}

func (f *File) end(n *yaml.Node) int {
	switch n.Kind {
	case yaml.AliasNode:
		return f.Offset(n) + len("*") + len(n.Value)
	case yaml.ScalarNode:
		return f.scalarEnd(n)
	}
	open := f.body(n)
	last := open + 1
	if len(n.Content) > 0 {
		last = f.end(n.Content[len(n.Content)-1])
	}
	// The one pair of "[key: value]" is a flow mapping without braces.
	if n.Style&yaml.FlowStyle != 0 && f.at(open, "[{") {
		return min(f.skipBlank(last, ",:")+1, len(f.text))
	}
	return last
}

func (f *File) scalarEnd(n *yaml.Node) int {
	if n.Value == "" && n.Style&(quoted|blockScalar) == 0 {
		if n.Anchor == "" && n.Style&yaml.TaggedStyle == 0 {
			return f.Offset(n)
		}
		return f.skipWord(f.Offset(n))
	}
	offset := f.body(n)
	if n.Style&quoted != 0 {
		quote := f.text[offset]
		for offset++; offset < len(f.text); offset++ {
			switch c := f.text[offset]; {
			case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(f.text[offset:], "''"):
				offset++
			case c == quote:
				return offset + 1
			}
		}
		return len(f.text)
	}
	if n.Style&blockScalar != 0 {
		offset = f.lineEndAt(offset)
	}
	// Without escapes, the text and the value differ only in white space.
	for word := range strings.FieldsSeq(n.Value) {
		if i := strings.Index(f.text[offset:], word); i >= 0 {
			offset += i + len(word)
		}
	}
	return offset
}

func (f *File) at(offset int, oneOf string) bool {
	return offset < len(f.text) && strings.IndexByte(oneOf, f.text[offset]) >= 0
}

func (f *File) skipWord(offset int) int {
	for offset < len(f.text) && !f.at(offset, " \t\n,[]{}") {
		offset++
	}
	return offset
}

// skipBlank passes white space, comments and the given punctuation.
func (f *File) skipBlank(offset int, punctuation string) int {
	for {
		switch {
		case f.at(offset, "#"):
			offset = f.lineEndAt(offset)
		case f.at(offset, " \t\n"+punctuation):
			offset++
		default:
			return offset
		}
	}
}

// lineAt counts from 1.
func (f *File) lineAt(offset int) int { return sort.SearchInts(f.lines, offset+1) }

func (f *File) lineStartAt(offset int) int { return f.lines[f.lineAt(offset)-1] }

// lineEndAt returns the offset of the next newline, or of the text's end.
func (f *File) lineEndAt(offset int) int {
	if i := strings.IndexByte(f.text[offset:], '\n'); i >= 0 {
		return offset + i
	}
	return len(f.text)
}

func (f *File) nextLineAt(offset int) int {
	return min(f.lineEndAt(offset)+1, len(f.text))
}

func (f *File) isBlank(start, end int) bool {
	return strings.TrimFunc(f.text[start:end], unicode.IsSpace) == ""
}

// Source returns a scalar as it is written, without anchor or tag, and with its
// later lines moved to the margin. It fails if the text cannot be moved.
func (f *File) Source(n *yaml.Node) (string, bool) {
	lines := strings.Split(f.text[f.body(n):f.end(n)], "\n")
	if n.Style&blockScalar != 0 && strings.Trim(lines[0], "|>- ") != "" {
		return "", false
	}
	margin := len(f.text)
	for _, line := range lines[1:] {
		if rest := strings.TrimLeft(line, " "); rest != "" {
			margin = min(margin, len(line)-len(rest))
		}
	}
	for i, line := range lines[1:] {
		lines[i+1] = line[min(margin, len(line)):]
	}
	source := strings.Join(lines, "\n")
	var moved []string
	err := yaml.Unmarshal([]byte("- "+Indent(source, "  ")+"\n"), &moved)
	return source, err == nil && len(moved) == 1 && moved[0] == n.Value
}

// Indent puts the margin before each line of the text but the first.
func Indent(text, margin string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines[1:] {
		if line != "" {
			lines[i+1] = margin + line
		}
	}
	return strings.Join(lines, "\n")
}
