// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// check finds what no single condition shows, such as a table past routingfilter's size limits.
func (p processor) check() error {
	var config rules.FilterConfig
	for name, table := range map[string]*rules.FilterTable{
		"metrics": &config.Metrics, "logs": &config.Logs, "traces": &config.Traces, "profiles": &config.Profiles,
	} {
		for _, r := range p.tables[name] {
			checked := rules.Rule{Name: r.name, Action: r.action(), Context: r.context}
			for _, c := range r.conditions {
				text, _ := standIn(c.text)
				checked.Conditions = append(checked.Conditions, cmp.Or(text, "false"))
			}
			table.Rules = append(table.Rules, checked)
		}
	}
	return config.Check()
}

// verify reads the new text back, and holds it to the original with the planned changes.
func (m *migration) verify(config []byte) error {
	want, err := m.file.Values()
	if err != nil {
		return err
	}
	processors := child(want, "processors")
	for _, f := range m.filters {
		if f.removed {
			delete(processors, f.id())
		}
	}
	for _, p := range m.processors {
		processors[p.id] = p.config()
	}
	for _, c := range m.chains {
		var ids []string
		for i, change := range c.changes {
			if !change.Remove {
				ids = append(ids, configfile.Resolve(c.list.Content[i]).Value)
			}
			ids = append(ids, change.Add...)
		}
		for _, name := range c.pipelines {
			child(want, "service", "pipelines", name)["processors"] = ids
		}
	}

	written, err := configfile.Parse("the result", config)
	if err != nil {
		return err
	}
	got, err := written.Values()
	if err != nil {
		return err
	}
	wantText, wantErr := canonical(want)
	gotText, gotErr := canonical(got)
	if gotText != wantText {
		return errors.New("the result reads back differently")
	}
	return errors.Join(wantErr, gotErr)
}

// child returns the mapping under the keys, or an empty one.
func child(values map[string]any, keys ...string) map[string]any {
	for _, key := range keys {
		next, ok := values[key].(map[string]any)
		if !ok {
			return map[string]any{}
		}
		values = next
	}
	return values
}

// canonical writes values with sorted keys, and an emptied collection like a missing one.
func canonical(values map[string]any) (string, error) {
	var n yaml.Node
	if err := n.Encode(values); err != nil {
		return "", err
	}
	var text strings.Builder
	configfile.Walk(&n, func(n *yaml.Node) {
		if n.Kind == yaml.ScalarNode && !configfile.IsNull(n) {
			fmt.Fprintf(&text, "%s%q", n.ShortTag(), n.Value)
		} else {
			fmt.Fprintf(&text, "(%d)", len(n.Content))
		}
	})
	return text.String(), nil
}
