// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"strings"
)

// groupKey holds a group's value for each GroupBy label, joined by keySeparator. Absent values at the end are
// left out. So the empty key, which a new process starts with, is valid: it is the group that has none of the labels.
type groupKey string

// keySeparator joins the values of a key. It is not valid UTF-8, so no label can contain it.
const keySeparator = "\xff"

// keyOf returns the key of the group that has the labels of r.
func (c *Census) keyOf(r *Resource) groupKey {
	values := make([]string, 0, len(r.Text))
	used := 0
	for _, label := range c.policy.GroupBy {
		values = append(values, r.Text[label])
		if r.Text[label] != "" {
			used = len(values)
		}
	}
	return groupKey(strings.Join(values[:used], keySeparator))
}

// rollupResource is the inverse of keyOf. It leaves out a label that the members do not have.
func (c *Census) rollupResource(key groupKey) Resource {
	r := Resource{Rollup: true}
	rest := string(key)
	for _, label := range c.policy.GroupBy {
		var value string
		value, rest, _ = strings.Cut(rest, keySeparator)
		if value != "" {
			r.set(label, value)
		}
	}
	return r
}

func (c *Census) otherKey() groupKey {
	var r Resource
	for _, label := range c.policy.GroupBy {
		r.set(label, Other)
	}
	return c.keyOf(&r)
}
