// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// inspect has OTTL check the rule's conditions, and notes what each of them reads.
func (r *reader) inspect(s signal, of rule) {
	for i := range of.conditions {
		if r.obstacle != nil {
			return
		}
		c := &of.conditions[i]
		at := cmp.Or(c.origin, of.origin)
		text, unknown := standIn(c.text)
		switch {
		case unknown == "":
			info, err := rules.Inspect(rules.Signal(s.name), of.context, text)
			if err != nil {
				r.refuse(at, "%v", err)
			}
			c.level = info.Context
			c.readsChildren = info.ReadsChildren
		case slices.Contains(levels, of.context):
			// It could read anything that its context offers.
			c.level = of.context
			c.readsChildren = slices.Contains([]string{"metric", "datapoint", "span", "spanevent"}, of.context)
		default:
			r.refuse(at, "%s hides which context the condition has; name the context", unknown)
		}
	}
}

const referenceMark = "\x00"

// operand matches the places where a reference can only be a value: in a string, or after a comparison.
var operand = regexp.MustCompile(`(?s)"(\\.|[^\\"])*"|(==|!=|[<>]=?)\s*` + referenceMark)

// standIn returns a condition of the same shape, with 0 for each reference, so
// that the result does not depend on this machine's environment. If a reference
// stands for more than a value, it returns that reference instead.
func standIn(condition string) (text, unknown string) {
	marked := configfile.Expand(condition, func(string) string { return referenceMark })
	operands := operand.FindAllStringIndex(marked, -1)
	references := configfile.References(condition)
	for i, r := range marked {
		if string(r) != referenceMark || len(references) == 0 {
			continue
		}
		if !slices.ContainsFunc(operands, func(span []int) bool { return span[0] <= i && i < span[1] }) {
			return "", references[0]
		}
		references = references[1:]
	}
	return configfile.Expand(condition, func(string) string { return "0" }), ""
}
