// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package effective

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// Value is a scalar, a list or a mapping of a config. The zero Value is a key that is not set.
type Value struct {
	// Key is the index for an item of a list.
	Key string
	// Line is where the key or the item is written. For a default, it is that of the nearest key above it that is.
	Line int
	// Text is a scalar with its references resolved, and Raw is the same as it is written.
	Text, Raw string
	Children  []Value
	// Unknown is set for a reference or a template that could stand for anything, and for each key below one.
	Unknown bool
	// Default is set for what the file does not say.
	Default bool

	kind kind
}

type kind uint8

const (
	unset kind = iota
	null
	scalar
	list
	mapping
)

// Get follows keys down from v.
func (v Value) Get(keys ...string) Value {
	for _, key := range keys {
		i := v.index(key)
		if i < 0 {
			// A reference may stand for a whole mapping.
			return Value{Line: v.Line, Unknown: v.Unknown || v.Text != v.Raw}
		}
		v = v.Children[i]
	}
	return v
}

func (v Value) index(key string) int {
	return slices.IndexFunc(v.Children, func(child Value) bool { return child.Key == key })
}

// IsSet reports whether the key is there, even if it is left empty.
func (v Value) IsSet() bool { return v.kind != unset }

// IsOn reports whether an optional section is there and not disabled.
func (v Value) IsOn() bool { return v.IsSet() && v.Get("enabled").Text != "false" }

// Int returns 0 for anything but a whole number.
func (v Value) Int() int64 {
	n, _ := strconv.ParseInt(v.Text, 10, 64)
	return n
}

// Duration returns false for anything but a duration.
func (v Value) Duration() (time.Duration, bool) {
	d, err := time.ParseDuration(v.Text)
	return d, err == nil
}

// IsWhole reports whether all items of a list are known. That holds for a list that is not set.
func (v Value) IsWhole() bool {
	return v.kind != scalar && !v.Unknown && !slices.ContainsFunc(v.Children, func(item Value) bool { return item.Unknown })
}

// Contains reports whether a list has the item.
func (v Value) Contains(text string) bool {
	return slices.ContainsFunc(v.Children, func(item Value) bool { return item.Text == text })
}

// Written returns the items of a list as they are written.
func (v Value) Written() []string {
	items := make([]string, len(v.Children))
	for i, item := range v.Children {
		items[i] = item.Raw
	}
	return items
}

// convert expands aliases and merge keys, and nests keys such as "service::pipelines", as the Collector does.
func convert(n *yaml.Node, key string, line int, env environment) Value {
	n = configfile.Resolve(n)
	v := Value{Key: key, Line: line}
	switch {
	case configfile.IsNull(n):
		v.kind = null
	case n.Kind == yaml.SequenceNode:
		v.kind = list
		for i, item := range n.Content {
			v.Children = append(v.Children, convert(item, strconv.Itoa(i), item.Line, env))
		}
	case n.Kind == yaml.MappingNode:
		v.kind = mapping
		for _, e := range configfile.Entries(n) {
			keys := strings.Split(e.Key.Value, "::")
			child := convert(e.Value, keys[len(keys)-1], e.Key.Line, env)
			for _, outer := range slices.Backward(keys[:len(keys)-1]) {
				child = Value{Key: outer, Line: e.Key.Line, Children: []Value{child}, kind: mapping}
			}
			v.add(child)
		}
	default:
		v.kind = scalar
		v.Raw = n.Value
		v.Text, v.Unknown = env.expand(n.Value)
		// YAML has other ways to write these, such as 1_000, 1e3 and False.
		var number float64
		if n.ShortTag() == "!!bool" {
			v.Raw = strings.ToLower(n.Value)
			v.Text = v.Raw
		} else if n.Decode(&number) == nil {
			v.Raw = strconv.FormatFloat(number, 'f', -1, 64)
			v.Text = v.Raw
		}
	}
	return v
}

// add merges a key into a mapping.
func (v *Value) add(child Value) {
	i := v.index(child.Key)
	switch {
	case i < 0:
		v.Children = append(v.Children, child)
	case child.kind == mapping && v.Children[i].kind == mapping:
		for _, inner := range child.Children {
			v.Children[i].add(inner)
		}
	default:
		v.Children[i] = child
	}
}

// fill adds the defaults that v lacks. As in Helm, a null may instead remove its default.
func (v *Value) fill(defaults Value, nullRemoves bool) {
	if v.kind == null {
		v.kind = defaults.kind
		v.Text, v.Raw = defaults.Text, defaults.Raw
	}
	if v.kind != mapping || defaults.kind != mapping {
		return
	}
	for _, d := range defaults.Children {
		switch i := v.index(d.Key); {
		case i < 0:
			v.Children = append(v.Children, d.asDefault(v.Line))
		case v.Children[i].kind == null && nullRemoves:
			v.Children = slices.Delete(v.Children, i, i+1)
		default:
			v.Children[i].fill(d, nullRemoves)
		}
	}
}

// asDefault returns a deep copy that stands at the line.
func (v Value) asDefault(line int) Value {
	v.Line = line
	v.Default = true
	v.Children = slices.Clone(v.Children)
	for i, child := range v.Children {
		v.Children[i] = child.asDefault(line)
	}
	return v
}

// edit returns the value at the keys for a change in place, or nil.
func (v *Value) edit(keys ...string) *Value {
	for _, key := range keys {
		i := v.index(key)
		if i < 0 {
			return nil
		}
		v = &v.Children[i]
	}
	return v
}

// mustParse reads this package's own defaults.
func mustParse(text string) Value {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		panic(err)
	}
	return convert(document.Content[0], "", 0, container(nil))
}
