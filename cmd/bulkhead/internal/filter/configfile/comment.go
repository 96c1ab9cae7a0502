// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Comment is one line's comment.
type Comment struct {
	// Text starts with "#".
	Text string
	// Line counts from 1.
	Line int
	// Trailing is set if the comment shares its line with content.
	Trailing bool
	// Moved is for the caller to set when it has written the comment elsewhere.
	// A comment without it stays in the file, even if the member around it is removed.
	Moved bool

	offset int
}

// findComments takes each "#" outside a scalar as the start of a comment. It does not use
// the comments that the YAML parser reports, because they have no position and some are missing.
func (f *File) findComments(documents []*yaml.Node) {
	done := 0
	scanTo := func(end int) {
		for done < end {
			i := strings.IndexByte(f.text[done:end], '#')
			if i < 0 {
				return
			}
			start := done + i
			done = f.lineEndAt(start)
			f.comments = append(f.comments, &Comment{
				Text:     strings.TrimRight(f.text[start:done], " \t"),
				Line:     f.lineAt(start),
				Trailing: !f.isBlank(f.lineStartAt(start), start),
				offset:   start,
			})
		}
	}
	var skipScalar func(n *yaml.Node)
	skipScalar = func(n *yaml.Node) {
		if config := f.inner[n]; config != nil {
			Walk(config, skipScalar)
			return
		}
		if n.Kind != yaml.ScalarNode || !strings.Contains(n.Value, "#") {
			return
		}
		start := f.body(n)
		if n.Style&blockScalar != 0 {
			start = f.lineEndAt(start)
		}
		scanTo(start)
		done = max(done, f.end(n))
	}
	for _, top := range documents {
		Walk(top, skipScalar)
	}
	scanTo(len(f.text))
}

func (f *File) commentsIn(start, end int) []*Comment {
	index := func(offset int) int {
		return sort.Search(len(f.comments), func(i int) bool { return f.comments[i].offset >= offset })
	}
	return f.comments[index(start):index(end)]
}

// commentColumn returns the column of the comment that is alone on the line at start, or -1.
func (f *File) commentColumn(start int) int {
	if found := f.commentsIn(start, f.lineEndAt(start)); len(found) == 1 && !found[0].Trailing {
		return found[0].offset - start
	}
	return -1
}

// Comments returns those that belong to the i-th member of a block collection:
// right above it, inside it, and indented below it.
func (f *File) Comments(collection *yaml.Node, i int) []*Comment {
	start, end, _ := f.blockMember(collection, i)
	return f.commentsIn(start, end)
}
