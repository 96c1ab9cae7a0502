// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package yamlkeys guards the decoding of a YAML document that a user wrote. The decoder compares each key of a mapping
// with each other one, and keeps a message for each equal pair. So a file of one megabyte could take minutes, or all memory.
package yamlkeys

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

const maxKeys = 5_000

// Check refuses the first mapping in n that has too many keys, or has one twice. The error starts with "line N: ", as the decoder's do.
func Check(n *yaml.Node) error {
	if n.Kind == yaml.MappingNode {
		if err := checkMapping(n); err != nil {
			return err
		}
	}
	for _, child := range n.Content {
		if err := Check(child); err != nil {
			return err
		}
	}
	return nil
}

func checkMapping(n *yaml.Node) error {
	if len(n.Content)/2 > maxKeys {
		return fmt.Errorf("line %d: this mapping has more than the limit of %d keys", n.Line, maxKeys)
	}
	// The kind tells the alias *a from the text "a".
	type identity struct {
		kind  yaml.Kind
		value string
	}
	lines := map[identity]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		id := identity{key.Kind, key.Value}
		if first, repeated := lines[id]; repeated {
			return fmt.Errorf("line %d: mapping key %q already defined at line %d", key.Line, key.Value, first)
		}
		lines[id] = key.Line
	}
	return nil
}
