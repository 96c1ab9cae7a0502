// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package builderconfig

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/rules/yamlkeys"
)

// moduleLists are the keys of a builder config that hold lists of modules.
var moduleLists = []string{"extensions", "receivers", "processors", "connectors", "exporters", "providers", "converters"}

// file is what matters here of a builder config.
type file struct {
	name       string
	root       *yaml.Node
	outputPath string
	modules    []module
	replaces   []replacement
}

// module is an item with a gomod line.
type module struct {
	name, version string
	path          string
	section       string
	line          int
}

// replacement is an item of "replaces".
type replacement struct {
	module string
	folder string // empty if another module takes the module's place
	line   int
}

// Is reports whether data is a builder config rather than a collector's. It is false for broken YAML.
func Is(data []byte) bool {
	root, err := parseYAML(data)
	if err != nil {
		return false
	}
	for _, section := range moduleLists {
		for _, item := range items(configfile.Lookup(root, section)) {
			if configfile.Lookup(item, "gomod") != nil {
				return true
			}
		}
	}
	return configfile.Lookup(root, "dist") != nil && configfile.Lookup(root, "service") == nil
}

// parseYAML returns the top node of the first document, which is the one that OCB reads.
func parseYAML(data []byte) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return nil, err
	}
	if err := yamlkeys.Check(&document); err != nil {
		return nil, err
	}
	// Decoding refuses aliases that loop or expand without bound.
	if err := document.Decode(new(any)); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, nil
	}
	return document.Content[0], nil
}

// items lists a sequence. OCB takes any other value as a list of one, and so does this.
func items(n *yaml.Node) []*yaml.Node {
	switch {
	case configfile.IsNull(n):
		return nil
	case n.Kind == yaml.SequenceNode:
		return n.Content
	default:
		return []*yaml.Node{n}
	}
}

func parse(name string, data []byte) (*file, error) {
	root, err := parseYAML(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	f := &file{name: name, root: root, outputPath: configfile.Text(root, "dist", "output_path")}
	for _, e := range configfile.Entries(root) {
		section := e.Key.Value
		for _, item := range items(e.Value) {
			switch {
			case section == "replaces":
				err = f.addReplacement(item)
			case section == "telemetry" || slices.Contains(moduleLists, section):
				err = f.addModule(section, item)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	return f, nil
}

func (f *file) addModule(section string, item *yaml.Node) error {
	gomod := configfile.Lookup(item, "gomod")
	words := strings.Fields(configfile.Text(gomod))
	if len(words) == 0 {
		return fmt.Errorf("%s:%d: this item of '%s' needs a line such as \"gomod: MODULE VERSION\"", f.name, item.Line, section)
	}
	m := module{name: words[0], path: configfile.Text(item, "path"), section: section, line: gomod.Line}
	if len(words) > 1 {
		m.version = words[1]
	}
	f.modules = append(f.modules, m)
	return nil
}

// replacePattern matches go.mod's "MODULE [VERSION] => TARGET", whose target may be in quotes.
var replacePattern = regexp.MustCompile(`^\s*(\S+)(?:\s+\S+)?\s+=>\s+(?:"([^"]+)"|(\S+))`)

func (f *file) addReplacement(item *yaml.Node) error {
	parts := replacePattern.FindStringSubmatch(configfile.Text(configfile.Resolve(item)))
	if parts == nil {
		return fmt.Errorf("%s:%d: an item of 'replaces' must read \"MODULE => FOLDER\" or \"MODULE => MODULE VERSION\"", f.name, item.Line)
	}
	r := replacement{module: parts[1], line: item.Line}
	target := parts[2] + parts[3]
	if strings.HasPrefix(target, ".") || isAbsolute(target) {
		r.folder = target
	}
	f.replaces = append(f.replaces, r)
	return nil
}

// find returns the item of one of the pack's modules.
func (f *file) find(packModule string) (module, bool) {
	i := slices.IndexFunc(f.modules, func(m module) bool { return m.name == pack+packModule })
	if i < 0 {
		return module{}, false
	}
	return f.modules[i], true
}

// replacementOf returns the item of "replaces" for one of the pack's modules.
func (f *file) replacementOf(packModule string) (replacement, bool) {
	i := slices.IndexFunc(f.replaces, func(r replacement) bool { return r.module == pack+packModule })
	if i < 0 {
		return replacement{}, false
	}
	return f.replaces[i], true
}
