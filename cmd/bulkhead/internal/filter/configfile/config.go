// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package configfile

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Config is one Collector config of a file. On Kubernetes a config is a part of another file:
// a mapping in Helm values or in the operator's resource, or a string in a ConfigMap.
type Config struct {
	*File
	// Root is the config's top-level mapping.
	Root *yaml.Node
	// Document is the top of the YAML document that Root is in, which is as far as its anchors reach.
	Document *yaml.Node
	// Place tells a person where it is, as "agent.config" and "ConfigMap gateway, data.relay" do. It is empty for a whole document.
	Place string
}

// Values returns a fresh copy of the config as plain data, with aliases expanded.
func (c Config) Values() (map[string]any, error) {
	var values map[string]any
	if err := c.Root.Decode(&values); err != nil {
		return nil, c.decodeError(err)
	}
	return values, nil
}

// Holders lists the mappings that the config is written in, innermost first.
func (c Config) Holders() []*yaml.Node {
	holders, _ := c.holdersIn(c.Documents)
	return holders
}

func (c Config) holdersIn(nodes []*yaml.Node) (holders []*yaml.Node, found bool) {
	for _, n := range nodes {
		if n == c.Root || c.inner[n] == c.Root {
			return nil, true
		}
		if holders, found := c.holdersIn(n.Content); found {
			if n.Kind == yaml.MappingNode {
				holders = append(holders, n)
			}
			return holders, true
		}
	}
	return nil, false
}

// findConfigs fails only if no config can be read. It notes those that cannot.
func (f *File) findConfigs(documents []*yaml.Node) error {
	var errs []error
	for _, top := range documents {
		errs = append(errs, f.search(top, top, nil)...)
	}
	if len(f.Configs) == 0 && len(errs) > 0 {
		return errors.Join(errs...)
	}
	if len(f.Configs) == 0 {
		return f.takeWhole(documents)
	}
	f.Unread = len(errs)
	for _, err := range errs {
		f.Notes = append(f.Notes, err.Error()+"; this config is passed over")
	}
	if slices.ContainsFunc(f.Configs, func(c Config) bool { return slices.Contains(documents[1:], c.Root) }) {
		f.Notes = append(f.Notes, f.Errorf(documents[1], "%s; each is taken as a config of its own here", secondDocument).Error())
	}
	return nil
}

const secondDocument = "a second YAML document starts here, and the Collector reads only the first"

// takeWhole is for a file in which no config was found. It takes the whole file as one, so that each command can say what is missing.
func (f *File) takeWhole(documents []*yaml.Node) error {
	top := documents[0]
	switch {
	case Lookup(top, "kind") != nil && templateAction.MatchString(f.text):
		return f.blameTemplate(f.text, f.Errorf(top, "this manifest holds no Collector config"))
	case len(documents) > 1 && Lookup(top, "kind") != nil:
		return f.Errorf(top, "none of these %d manifests holds a Collector config", len(documents))
	case len(documents) > 1:
		return f.Errorf(documents[1], secondDocument)
	case top.Kind != yaml.MappingNode:
		return f.Errorf(top, "not a Collector config: the top level is not a mapping")
	}
	f.Configs = []Config{{File: f, Root: top, Document: top}}
	return nil
}

var pipelinesInText = regexp.MustCompile(`(?ms)^service:.*\bpipelines:`)

// search adds the configs that are written in n. The keys are the path from top, the top of the document, to n.
func (f *File) search(top, n *yaml.Node, keys []string) (errs []error) {
	switch n.Kind {
	case yaml.ScalarNode:
		if !pipelinesInText.MatchString(n.Value) {
			return nil
		}
		root, err := f.parseString(n)
		if err != nil {
			return []error{err}
		}
		f.inner[n] = root
		f.Configs = append(f.Configs, Config{File: f, Root: root, Document: root, Place: place(top, keys)})
	case yaml.SequenceNode:
		for _, item := range n.Content {
			errs = append(errs, f.search(top, item, keys)...)
		}
	case yaml.MappingNode:
		hasPipelines := Lookup(n, "service", "pipelines") != nil
		if hasPipelines || definesKnownComponent(n) {
			f.Configs = append(f.Configs, Config{File: f, Root: n, Document: top, Place: place(top, keys)})
		}
		if hasPipelines {
			return nil
		}
		for pair := range slices.Chunk(n.Content, 2) {
			errs = append(errs, f.search(top, pair[1], append(keys, pair[0].Value))...)
		}
	}
	return errs
}

// knownComponents are the types that a command of the CLI reads, by their section of a config.
var knownComponents = map[string][]string{
	"receivers":  {"cappedprocess"},
	"processors": {"filter", "ringclassifier", "routing", "routingfilter"},
	"connectors": {"routing", "routingfilter"},
}

// definesKnownComponent finds a config without pipelines, as in Helm values that leave those to the chart.
func definesKnownComponent(n *yaml.Node) bool {
	for section, types := range knownComponents {
		for _, e := range Entries(Lookup(n, section)) {
			if slices.ContainsFunc(types, func(componentType string) bool { return HasType(e.Key.Value, componentType) }) {
				return true
			}
		}
	}
	return false
}

func place(top *yaml.Node, keys []string) string {
	path := strings.Join(keys, ".")
	if kind, name := Lookup(top, "kind"), Lookup(top, "metadata", "name"); kind != nil && name != nil {
		return kind.Value + " " + name.Value + ", " + path
	}
	return path
}

// parseString reads the config in a string. Its nodes get their places in the file, so they are edited like any others.
func (f *File) parseString(n *yaml.Node) (*yaml.Node, error) {
	if n.Style&yaml.LiteralStyle == 0 {
		return nil, f.Errorf(n, `the config is in a quoted or folded string; write it as a block, after "|"`)
	}
	header := f.lineAt(f.body(n))
	documents, err := f.documents(strings.Repeat("\n", header) + n.Value)
	switch {
	case err != nil:
		return nil, err
	case len(documents) > 1:
		return nil, f.Errorf(documents[1], secondDocument)
	case documents[0].Kind != yaml.MappingNode:
		return nil, f.Errorf(documents[0], "not a Collector config: the top level is not a mapping")
	}
	// Each line of the string is that of the file without the block's indentation.
	content := strings.TrimLeft(n.Value, "\n")
	start := f.lines[header+len(n.Value)-len(content)]
	indentation := leadingSpaces(f.text[start:]) - leadingSpaces(content)
	Walk(documents[0], func(inner *yaml.Node) { inner.Column += indentation })
	return documents[0], nil
}

func leadingSpaces(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }
