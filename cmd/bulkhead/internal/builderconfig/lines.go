// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// linesToAdd returns the YAML that adds the components, which come grouped by section.
func (c *checker) linesToAdd(components []window) string {
	var out strings.Builder
	var section string
	var replaces []string
	tagged := c.file.takesFromTags()
	for _, w := range components {
		if w.section != section {
			section = w.section
			out.WriteString(section + ":\n")
		}
		indent := c.file.indent(section)
		out.WriteString(indent + "- gomod: " + pack + w.module + " " + c.version + "\n")
		if tagged {
			continue
		}
		replaces = append(replaces, w.internal...)
		if c.clone.suitsPath() {
			out.WriteString(indent + "  path: " + yamlString(c.clone.path(w.module)) + "\n")
		} else {
			replaces = append(replaces, w.module)
		}
	}

	slices.Sort(replaces)
	replaces = slices.DeleteFunc(slices.Compact(replaces), func(packModule string) bool {
		_, present := c.file.replacementOf(packModule)
		return present
	})
	if len(replaces) > 0 {
		out.WriteString("replaces:\n")
	}
	for _, packModule := range replaces {
		out.WriteString(c.file.indent("replaces") + "- " + c.clone.replaceItem(packModule) + "\n")
	}
	return out.String()
}

// indent returns what stands before the dashes of a list. YAML refuses an item that is indented otherwise.
func (f *file) indent(section string) string {
	list := configfile.Lookup(f.root, section)
	if list == nil || list.Kind != yaml.SequenceNode || list.Style == yaml.FlowStyle || list.Anchor != "" {
		return "  "
	}
	return strings.Repeat(" ", list.Column-1)
}

// replaceItem returns the item of "replaces" for one of the pack's modules. OCB copies it into a go.mod as it is.
func (c clone) replaceItem(packModule string) string {
	target := c.replaceTarget(packModule)
	if needsQuotes(target) {
		target = strconv.Quote(target)
	}
	return yamlString(pack + packModule + " => " + target)
}

// yamlString returns s on one line, in quotes unless YAML reads it back as it is.
func yamlString(s string) string {
	var read string
	if yaml.Unmarshal([]byte(s), &read) == nil && read == s {
		return s
	}
	return strconv.Quote(s)
}
