// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

type edit struct {
	start, end int
	text       string
}

// Change is what happens to a member of a collection: an item, or a key and its value.
type Change struct {
	Remove bool
	// Add holds members to write after this one. They are in the collection's style, and not indented.
	Add []string
}

// IsFlow reports whether a collection is written in brackets or braces.
func IsFlow(collection *yaml.Node) bool {
	return collection.Style&yaml.FlowStyle != 0
}

// Edit records a change for each member of the collection, in order.
func (f *File) Edit(collection *yaml.Node, changes []Change) {
	if IsFlow(collection) {
		f.editFlow(collection, changes)
	} else {
		f.editBlock(collection, changes)
	}
}

// Try calls edit, and takes back the edits that it has recorded if it fails.
func (f *File) Try(edit func() error) error {
	before := len(f.edits)
	err := edit()
	if err != nil {
		f.edits = f.edits[:before]
	}
	return err
}

func (f *File) member(collection *yaml.Node, i int) (start, end int) {
	if collection.Kind == yaml.MappingNode {
		return f.Offset(collection.Content[2*i]), f.end(collection.Content[2*i+1])
	}
	return f.Offset(collection.Content[i]), f.end(collection.Content[i])
}

// blockMember returns the whole lines of a member and its comments, and its indentation.
func (f *File) blockMember(collection *yaml.Node, i int) (start, end, column int) {
	first, last := f.member(collection, i)
	if collection.Kind == yaml.SequenceNode {
		first = strings.LastIndexByte(f.text[:first], '-')
	}
	start, end = f.lineStartAt(first), f.nextLineAt(last)
	column = first - start
	for start > 0 {
		above := f.lineStartAt(start - 1)
		if c := f.commentColumn(above); c < 0 || c > column {
			break
		}
		start = above
	}
	for end < len(f.text) && f.commentColumn(end) > column {
		end = f.nextLineAt(end)
	}
	return start, end, column
}

func (f *File) editBlock(collection *yaml.Node, changes []Change) {
	dash := ""
	if collection.Kind == yaml.SequenceNode {
		dash = "- "
	}
	written := false
	for i, change := range changes {
		if !change.Remove && len(change.Add) == 0 {
			written = true
			continue
		}
		start, end, column := f.blockMember(collection, i)
		margin := strings.Repeat(" ", column)
		var text strings.Builder
		if change.Remove {
			text.WriteString(f.unmovedComments(start, end, margin))
		} else {
			start = end // The member stays, so the edit only inserts after it.
			if f.text[end-1] != '\n' {
				text.WriteString("\n")
			}
		}
		for _, member := range change.Add {
			text.WriteString(margin + dash + Indent(member, margin) + "\n")
		}
		written = written || text.Len() > 0
		// If nothing replaces a removed member, the blank lines after it go too, so that two gaps do not add up.
		if text.Len() == 0 && (!written || f.isBlank(f.lineStartAt(start-1), start)) {
			for end < len(f.text) && f.isBlank(end, f.nextLineAt(end)) {
				end = f.nextLineAt(end)
			}
		}
		f.edits = append(f.edits, edit{start, end, text.String()})
	}
}

func (f *File) unmovedComments(start, end int, margin string) string {
	var text strings.Builder
	for _, c := range f.commentsIn(start, end) {
		if !c.Moved {
			text.WriteString(margin + c.Text + "\n")
		}
	}
	return text.String()
}

func (f *File) editFlow(collection *yaml.Node, changes []Change) {
	lastComma := -1 // after the last member that stays
	endsInComma := false
	for i, change := range changes {
		start, end := f.member(collection, i)
		comma := f.skipBlank(end, "")
		endsInComma = f.at(comma, ",")
		if !endsInComma {
			comma = -1
		}
		margin := strings.Repeat(" ", start-f.lineStartAt(start))
		added := strings.Join(change.Add, ", ")
		comments := ""
		if c := f.unmovedComments(start, end, margin); c != "" {
			comments = " " + c[len(margin):] + margin
		}
		switch {
		case !change.Remove && added != "":
			f.edits = append(f.edits, edit{end, end, ", " + added})
		case change.Remove && (added != "" || comments != ""):
			f.edits = append(f.edits, edit{start, end, comments + added})
		case change.Remove:
			f.removeFlowMember(start, end, comma)
		}
		if !change.Remove || added != "" {
			lastComma = comma
		} else if comma >= 0 {
			f.edits = append(f.edits, edit{comma, comma + 1, ""})
		}
	}
	// JSON allows no comma at the end.
	if lastComma >= 0 && !endsInComma {
		end := lastComma + 1
		if f.at(end, " ") && !f.at(f.skipSpaces(end), "#") {
			end++
		}
		f.edits = append(f.edits, edit{lastComma, end, ""})
	}
}

// removeFlowMember takes the member's line too, if nothing else is on it.
func (f *File) removeFlowMember(start, end, comma int) {
	if comma == end {
		end++
	}
	after := f.skipSpaces(end)
	switch {
	case f.isBlank(f.lineStartAt(start), start) && f.at(after, "\n"):
		start, end = f.lineStartAt(start), after+1
	case !f.at(after, "#"):
		end = after
	}
	f.edits = append(f.edits, edit{start, end, ""})
}

func (f *File) skipSpaces(offset int) int {
	for f.at(offset, " \t") {
		offset++
	}
	return offset
}
