// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package parse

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

// misplaced matches OTTL's message for a path that starts with an unknown segment, in a rule that names its context.
// That message has no position, and it quotes the start of the condition even if the path comes later.
var misplaced = regexp.MustCompile("(?s) near `.*`(: segment \"(\\w+)\".*)")

// diagnose adds the position and hints to OTTL's error.
func (c *Condition) diagnose(err error, cs Contexts) error {
	message := err.Error()
	var line, column int
	if e, ok := errors.AsType[xottl.Error](err); ok {
		line, column = e.Position().Line(), e.Position().Column()
		message = strings.TrimPrefix(message, fmt.Sprintf("%d:%d: ", line, column))
	}
	if m := misplaced.FindStringSubmatch(message); column == 0 && m != nil {
		message = strings.TrimSuffix(message, m[0]) + m[1]
		line, column = c.Source.Locate(m[2])
	}
	message = cmp.Or(c.diagnoseBarePath(err, cs), message)
	if column > 0 {
		message = fmt.Sprintf("column %d: %s", column, message)
	}
	if line > 1 {
		message = fmt.Sprintf("line %d, %s", line, message)
	}
	if hints := c.Source.Hints(); len(hints) > 0 {
		message += " (hint: " + strings.Join(hints, "; ") + ")"
	}
	return errors.New(message)
}

// diagnoseBarePath returns a better message for a path that lacks its context, and "" for any other error.
// OTTL's own message suggests contexts in random order, including those that have no such path.
func (c *Condition) diagnoseBarePath(err error, cs Contexts) string {
	path, root := c.Source.PathAt(offset(err))
	missesContext := strings.Contains(err.Error(), "missing context name") || strings.Contains(err.Error(), `context "`+root+`" from path`)
	if c.Bare || !missesContext || path == "" || cs.Find(root) != nil {
		return ""
	}
	// The context of the item comes first, as it is most often the one that is meant.
	contexts := Contexts{cs.item()}
	for _, context := range slices.Backward(cs) {
		if context != cs.item() {
			contexts = append(contexts, context)
		}
	}
	var names, spellings []string
	for _, context := range contexts {
		names = append(names, context.Name)
		spelling := context.Name + "." + path
		if _, err := context.Parse(spelling+" == nil", false); err == nil {
			spellings = append(spellings, "`"+spelling+"`")
		}
	}
	if len(spellings) == 0 {
		return fmt.Sprintf("`%s` is not a path in any context of this table: %s", path, strings.Join(names, ", "))
	}
	return fmt.Sprintf("the path `%s` lacks its context: write %s, or give the rule a `context`", path, strings.Join(spellings, " or "))
}
