// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/xottl"
)

func offset(err error) int {
	if e, ok := errors.AsType[xottl.Error](err); ok {
		return e.Position().Offset()
	}
	return 0
}

// misplaced is OTTL's message for a path whose first segment is no context, in a rule that names
// one. It has no position, and quotes the start of the condition wherever the path is.
var misplaced = regexp.MustCompile("(?s) near `.*`(: segment \"(\\w+)\".*)")

// explain adds the position and hints to OTTL's error.
func (c *condition) explain(err error, l ladder) error {
	message, line, column := err.Error(), 0, 0
	if e, ok := errors.AsType[xottl.Error](err); ok {
		line, column = e.Position().Line(), e.Position().Column()
		message = strings.TrimPrefix(message, fmt.Sprintf("%d:%d: ", line, column))
	}
	if m := misplaced.FindStringSubmatch(message); column == 0 && m != nil {
		message = strings.TrimSuffix(message, m[0]) + m[1]
		line, column = c.source.Locate(m[2])
	}
	message = cmp.Or(c.explainBarePath(err, l), message)
	if column > 0 {
		message = fmt.Sprintf("column %d: %s", column, message)
	}
	if line > 1 {
		message = fmt.Sprintf("line %d, %s", line, message)
	}
	if hints := c.source.Hints(); len(hints) > 0 {
		message += " (hint: " + strings.Join(hints, "; ") + ")"
	}
	return errors.New(message)
}

// explainBarePath replaces OTTL's message if the error is at a path that lacks its context, and is "" otherwise.
// OTTL offers the names that one context knows, in random order, whether or not they have such a path.
func (c *condition) explainBarePath(err error, l ladder) string {
	path, root := c.source.PathAt(offset(err))
	missesContext := strings.Contains(err.Error(), "missing context name") || strings.Contains(err.Error(), `context "`+root+`" from path`)
	if c.bare || !missesContext || path == "" || l.find(root) != nil {
		return ""
	}
	// The context of the item comes first, as it is most often the one that is meant.
	contexts := ladder{l.item()}
	for _, context := range slices.Backward(l) {
		if context != l.item() {
			contexts = append(contexts, context)
		}
	}
	var names, spellings []string
	for _, context := range contexts {
		names = append(names, context.name)
		spelling := context.name + "." + path
		if _, err := context.parse(spelling+" == nil", false); err == nil {
			spellings = append(spellings, "`"+spelling+"`")
		}
	}
	if len(spellings) == 0 {
		return fmt.Sprintf("`%s` is not a path in any context of this table: %s", path, strings.Join(names, ", "))
	}
	return fmt.Sprintf("the path `%s` lacks its context: write %s, or give the rule a `context`", path, strings.Join(spellings, " or "))
}
