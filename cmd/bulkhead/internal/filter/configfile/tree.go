// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Entry is a key of a mapping and its value, with any alias followed.
type Entry struct {
	Key, Value *yaml.Node
}

// Resolve follows an alias.
func Resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsNull reports whether a value is absent or left empty.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// Entries lists a mapping, with what "<<" merges into it. Other nodes have no entries.
func Entries(n *yaml.Node) []Entry {
	n = Resolve(n)
	if n == nil || n.Kind != yaml.MappingNode {
		return nil
	}
	var entries, merged []Entry
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := Resolve(pair[0]), Resolve(pair[1])
		switch {
		case key.ShortTag() != "!!merge":
			entries = append(entries, Entry{key, value})
		case value.Kind == yaml.SequenceNode:
			for _, source := range value.Content {
				merged = append(merged, Entries(source)...)
			}
		default:
			merged = append(merged, Entries(value)...)
		}
	}
	if merged == nil {
		return entries
	}
	taken := map[string]bool{}
	for _, e := range entries {
		taken[e.Key.Value] = true
	}
	for _, m := range merged {
		if !taken[m.Key.Value] {
			taken[m.Key.Value] = true
			entries = append(entries, m)
		}
	}
	return entries
}

// Lookup follows keys down from n, and returns nil if one is missing.
func Lookup(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		entries := Entries(n)
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Key.Value == key })
		if i < 0 {
			return nil
		}
		n = entries[i].Value
	}
	return n
}

// Text returns the scalar that Lookup finds, or "" if it is absent or left empty.
func Text(n *yaml.Node, keys ...string) string {
	if n = Lookup(n, keys...); IsNull(n) {
		return ""
	}
	return n.Value
}

// Walk visits n and all that is written inside it. It does not follow aliases.
func Walk(n *yaml.Node, visit func(*yaml.Node)) {
	visit(n)
	for _, child := range n.Content {
		Walk(child, visit)
	}
}

// HasType reports whether a component ID, such as "filter/noise", is of the type.
func HasType(id, componentType string) bool {
	before, _, _ := strings.Cut(id, "/")
	return strings.TrimSpace(before) == componentType
}

// RequireNesting refuses keys such as "service::pipelines" that reach into one
// of the sections. The Collector nests them, but Lookup would not see them.
func (c Config) RequireNesting(sections ...string) error {
	return c.requireNesting(c.Root, "", sections)
}

func (f *File) requireNesting(n *yaml.Node, prefix string, sections []string) error {
	for _, e := range Entries(n) {
		path := prefix + e.Key.Value + "::"
		if !slices.ContainsFunc(sections, func(s string) bool {
			return strings.HasPrefix(path, s+"::") || strings.HasPrefix(s+"::", path)
		}) {
			continue
		}
		if strings.Contains(e.Key.Value, "::") {
			return f.Errorf(e.Key, "write the key %q as nested mappings", e.Key.Value)
		}
		// The search ends at the keys of a pipeline, as in service::pipelines::logs::processors. It does not enter a component's config.
		if strings.Count(path, "::") < 4 && (prefix == "" || strings.HasPrefix(path, "service::")) {
			if err := f.requireNesting(e.Value, path, sections); err != nil {
				return err
			}
		}
	}
	return nil
}
