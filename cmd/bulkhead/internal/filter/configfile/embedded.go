// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// On Kubernetes a config is part of another file: a mapping in Helm values or
// in the operator's resource, and a string in a ConfigMap.

var pipelinesInText = regexp.MustCompile(`(?ms)^service:.*^ +pipelines:`)

func hasPipelines(n *yaml.Node) bool { return Lookup(n, "service", "pipelines") != nil }

// embedded lists the configs that stand inside the documents, unless the first is one itself.
func embedded(documents []*yaml.Node) (found []*yaml.Node) {
	if first := documents[0]; hasPipelines(first) || Lookup(first, "processors") != nil || Lookup(first, "connectors") != nil {
		return nil
	}
	for _, top := range documents {
		Walk(top, func(n *yaml.Node) {
			if n != top && n.Kind == yaml.MappingNode && hasPipelines(n) || n.Kind == yaml.ScalarNode && pipelinesInText.MatchString(n.Value) {
				found = append(found, n)
			}
		})
	}
	return found
}

// unwrap parses the lines of a string where they stand, so that each keeps its number and its indentation.
func (f *File) unwrap(n *yaml.Node) (*File, error) {
	if n.Style&yaml.LiteralStyle == 0 {
		return nil, f.Errorf(n, `the config is in a quoted or folded string; write it as a block, after "|"`)
	}
	start, end := f.nextLineAt(f.body(n)), f.nextLineAt(f.end(n))
	blank := strings.Repeat("\n", f.lineAt(start)-1)
	inner, err := Parse(f.name, []byte(blank+f.text[start:end]))
	if err != nil {
		return nil, err
	}
	if inner.before != "" {
		return nil, f.Errorf(n, "the config is in a string inside this string; give the inner one alone")
	}
	inner.lineEnd, inner.start, inner.before, inner.after = f.lineEnd, len(blank), f.text[:start], f.text[end:]
	return inner, nil
}
