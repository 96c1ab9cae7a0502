// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package effective

import (
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// environment looks up a variable of the collector. Without known, the value is not to be had here.
type environment func(name string) (value string, set, known bool)

// ours is for a plain config, which may well run where it is checked.
func ours(name string) (value string, set, known bool) {
	value, set = os.LookupEnv(name)
	return value, set, set
}

// container takes the "env" list of a container.
func container(variables *yaml.Node) environment {
	return func(name string) (value string, set, known bool) {
		for _, variable := range items(variables) {
			if configfile.Text(variable, "name") == name {
				value = configfile.Text(variable, "value")
				return value, true, configfile.Lookup(variable, "valueFrom") == nil && !strings.Contains(value, "$(")
			}
		}
		return "", false, false
	}
}

// expand resolves ${env:X}, ${X} and ${env:X:-default}. Any other reference stays as it is written, and no file is read.
func (env environment) expand(raw string) (text string, unknown bool) {
	text = configfile.Expand(raw, func(reference string) string {
		inner := strings.TrimPrefix(reference[len("${"):len(reference)-len("}")], "env:")
		name, fallback, hasFallback := strings.Cut(inner, ":-")
		value, set, known := env(name)
		switch {
		case known:
			return value
		case hasFallback && !set && !strings.Contains(inner, "${"):
			return fallback
		}
		unknown = true
		return reference
	})
	// Charts render their values as templates.
	return text, unknown || strings.Contains(raw, "{{")
}

// items returns those of a sequence, with aliases followed.
func items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	resolved := make([]*yaml.Node, len(n.Content))
	for i, item := range n.Content {
		resolved[i] = configfile.Resolve(item)
	}
	return resolved
}
