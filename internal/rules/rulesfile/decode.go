// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package rulesfile reads a file that holds a list of rules, and tells when a new version of it is ready.
package rulesfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sort"
	"strings"

	"go.opentelemetry.io/collector/confmap"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
	"github.com/bulkhead-otel/bulkhead/internal/rules/yamlkeys"
)

const maxBytes = 16 << 20

// Read follows symbolic links anew each time, which is how Kubernetes swaps the files of a ConfigMap.
func Read(path string) ([]byte, error) {
	// Opening a named pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > maxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxBytes>>20)
	}
	return os.ReadFile(path)
}

// Parse checks that content is a list. The path is for errors.
func Parse(path string, content []byte) ([]Entry, error) {
	list, err := parseList(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	// The whole list is decoded at once, because that is how YAML's guard against a flood of aliases works.
	var values []map[string]any
	if err := list.Decode(&values); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	entries := make([]Entry, len(values))
	for i, keys := range values {
		entries[i] = Entry{keys: keys, Origin: &errtext.Origin{File: path, Lines: map[string]int{}}}
		entries[i].Name, _ = keys["name"].(string)
		entries[i].addLines("", list.Content[i].Line, list.Content[i])
	}
	return entries, nil
}

// documents returns the top node of each YAML document that has content.
func documents(content []byte) ([]*yaml.Node, error) {
	var tops []*yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return tops, nil
		}
		if err != nil {
			return nil, err
		}
		if top := document.Content[0]; top.Tag != "!!null" {
			tops = append(tops, top)
		}
	}
}

var yamlPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// syntaxError names the first line with which the file has that error. The parser itself names no line
// for some errors, and for a rule that is wrongly indented it names the start of the list.
func syntaxError(content []byte, err error) error {
	var ends []int
	end := 0
	for line := range bytes.Lines(content) {
		end += len(line)
		ends = append(ends, end)
	}
	first := sort.Search(len(ends), func(i int) bool {
		_, errSoFar := documents(content[:ends[i]])
		return errSoFar != nil && errSoFar.Error() == err.Error()
	})
	return fmt.Errorf("line %d: not valid YAML: %s", first+1, yamlPrefix.ReplaceAllString(err.Error(), ""))
}

func parseList(content []byte) (*yaml.Node, error) {
	lists, err := documents(content)
	if err != nil {
		return nil, syntaxError(content, err)
	}
	switch {
	case len(lists) == 0:
		return nil, errors.New("the file is empty; to have no rules, write `[]`")
	case len(lists) > 1:
		return nil, fmt.Errorf("line %d: a second YAML document begins, and the file may hold only one", lists[1].Line)
	case lists[0].Kind != yaml.SequenceNode:
		return nil, fmt.Errorf("line %d: the file must hold only the list of rules, with no `rules:` or other key above it", lists[0].Line)
	}
	for _, n := range lists[0].Content {
		if n.Kind != yaml.MappingNode && n.Kind != yaml.AliasNode {
			return nil, fmt.Errorf("line %d: a rule must be a map, with keys such as `name` and `conditions`", n.Line)
		}
	}
	return lists[0], yamlkeys.Check(lists[0])
}

// Entry is one rule of a file.
type Entry struct {
	Name   string
	Origin *errtext.Origin

	keys      map[string]any
	variables []string // the keys whose values refer to the environment
}

// variable matches the start of what the Collector would expand in its config, such as `${env:NAME}` or `${NAME}`.
// Taken as text, it would silently change the meaning of a rule that has been moved from there.
var variable = regexp.MustCompile(`\$\{(env:|file:|[A-Za-z_]\w*\})`)

// maxDepth is how deep the keys of a valid rule go, as in `limit::by::0`.
const maxDepth = 3

func (e *Entry) addLines(key string, line int, n *yaml.Node) {
	e.Origin.Lines[key] = line
	if variable.MatchString(n.Value) {
		e.variables = append(e.variables, strings.TrimPrefix(key, "::"))
	}
	if strings.Count(key, "::") >= maxDepth {
		return
	}
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			e.addLines(fmt.Sprint(key, "::", i), child.Line, child)
		case i%2 == 1:
			name := n.Content[i-1]
			e.addLines(key+"::"+name.Value, name.Line, child)
		}
	}
}

// decodeError matches one of confmap's errors, such as `'limit' has invalid keys: rate` or `'conditions[0]' expected type…`.
var decodeError = regexp.MustCompile(`(?m)^'([^']*)' (has invalid keys: ([^,\n]*).*|.*)$`)

var keySteps = strings.NewReplacer(".", "::", "[", "::", "]", "")

// Decode fills in a rule as the Collector would from its config. Each error has the key of the rule, and so its line.
func (e *Entry) Decode(key errtext.RuleKey, rule any) error {
	var errs []error
	for _, k := range e.variables {
		errs = append(errs, key.Wrap(k, errors.New("`${…}` is not expanded in a rules file; write the value itself")))
	}
	err := confmap.NewFromStringMap(e.keys).Unmarshal(rule)
	if err == nil {
		return errors.Join(errs...)
	}
	found := decodeError.FindAllStringSubmatch(err.Error(), -1)
	if found == nil {
		errs = append(errs, fmt.Errorf("%s: %w", key, err))
	}
	for _, m := range found {
		steps, message, unknownKey := keySteps.Replace(m[1]), m[2], m[3]
		if _, known := e.Origin.Lines["::"+steps]; !known && unknownKey != "" {
			steps = "" // For a key of the rule itself, confmap gives the name of the Go type.
		}
		errs = append(errs, key.Wrap(strings.Trim(steps+"::"+unknownKey, ":"), errors.New(message)))
	}
	return errors.Join(errs...)
}
