// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// plan replaces each run of consecutive filters in the chain.
func (m *migration) plan(c *chain) {
	var run []*filter
	finish := func(end int) {
		if len(run) > 0 {
			// The new entry goes at the end of the run, so that it follows the comments on all the entries that it replaces.
			c.changes[end-1].Add = m.replace(c, run, c.list.Content[end-len(run)])
		}
		run = nil
	}
	for i, item := range c.list.Content {
		if f := m.replaceable(c, item); f != nil {
			c.changes[i].Remove = true
			run = append(run, f)
		} else {
			finish(i)
		}
	}
	finish(len(c.list.Content))
}

// replaceable returns the filter that the item names, unless it must stay in this chain.
func (m *migration) replaceable(c *chain, item *yaml.Node) *filter {
	id := configfile.Resolve(item).Value
	if configfile.References(id) != nil {
		m.hidden = item
		return nil
	}
	i := slices.IndexFunc(m.filters, func(f *filter) bool { return f.id() == id })
	if i < 0 {
		if configfile.HasType(id, "filter") {
			m.notef(item, "%s stays: %s does not define it", id, m.subject())
		}
		return nil
	}
	f := m.filters[i]
	var blocked *obstacle
	for _, s := range c.signals {
		f.usedFor[s] = true
		blocked = cmp.Or(blocked, f.translations[s].obstacle)
	}
	if blocked == nil && item.Anchor != "" {
		blocked = &obstacle{item, "its place in the list has an anchor"}
	}
	if blocked != nil {
		f.listed = true
		m.notef(cmp.Or(blocked.node, f.Key), "%s stays: %s", id, blocked.reason)
		return nil
	}
	for _, s := range c.signals {
		m.noteDifferences(f, f.translations[s])
	}
	return f
}

// noteDifferences tells what the operator could not see from the new rules.
func (m *migration) noteDifferences(f *filter, t translation) {
	for _, side := range t.ignored {
		m.notef(side, "%s: %s is left out: it names nothing to match, so filter ignores it", f.id(), side.Value)
	}
	if i := slices.IndexFunc(t.rules, rule.mayFailBatch); i >= 0 {
		mode := t.rules[i].errorMode
		if mode != "propagate" {
			mode += ", if that is propagate"
		}
		m.notef(f.Key, "%s: under error_mode %s, a batch on which a condition fails now gets a permanent error (HTTP 500, gRPC INTERNAL), "+
			"so senders drop it; filter gave a retryable one (HTTP 503, gRPC UNAVAILABLE)", f.id(), mode)
	}
}

// replace returns the IDs of the processors that do the work of the run.
func (m *migration) replace(c *chain, run []*filter, at *yaml.Node) []string {
	var old []string
	for _, f := range run {
		old = append(old, f.id())
	}
	key := fmt.Sprintf("%q %q", old, slices.Sorted(slices.Values(c.signals)))
	ids, planned := m.replacements[key]
	if !planned {
		ids = m.define(c, run)
		m.replacements[key] = ids
	}
	where := strings.Join(c.pipelines, ", ")
	if len(ids) == 0 {
		m.notef(at, "%s: %s removed, for having no conditions for this signal", where, strings.Join(old, ", "))
	} else {
		m.notef(at, "%s: %s replaced by %s", where, strings.Join(old, ", "), strings.Join(ids, ", "))
	}
	return ids
}

func (m *migration) define(c *chain, run []*filter) (ids []string) {
	first := len(m.processors)
	for _, s := range c.signals {
		var all []rule
		for _, f := range run {
			all = append(all, f.translations[s].rules...)
		}
		makeNamesUnique(all)
		split, cuts := tables(all)
		for _, at := range cuts {
			m.notef(at.before.origin, "rule %s starts another routingfilter: %s", at.before.name, at.reason)
		}
		for i, table := range split {
			if i == len(ids) {
				ids = append(ids, unique("routingfilter/"+strings.ReplaceAll(c.pipelines[0], "/", "_"), m.isDefined))
				m.processors = append(m.processors, processor{ids[i], map[string][]rule{}})
			}
			m.processors[first+i].tables[s] = withAllowListLast(table)
		}
	}
	return ids
}

func (m *migration) isDefined(id string) bool {
	return configfile.Lookup(m.section, id) != nil || slices.ContainsFunc(m.processors, func(p processor) bool { return p.id == id })
}

// nameOf returns "noise" for "filter/noise".
func nameOf(id string) string {
	_, name, _ := strings.Cut(id, "/")
	// A component's name may be longer than a rule's. It may also hold a dollar, which the Collector would expand in a value.
	name = strings.ToValidUTF8(name[:min(len(name), 200)], "")
	return cmp.Or(strings.TrimSpace(strings.ReplaceAll(name, "$", "_")), "filter")
}

// makeNamesUnique adds a suffix to the names of rules that come from the same filter.
func makeNamesUnique(all []rule) {
	count := map[string]int{}
	for _, r := range all {
		count[r.name]++
	}
	taken := map[string]bool{rules.DefaultRule: true}
	for i, r := range all {
		if count[r.name] > 1 && r.part != "" {
			r.name += "." + r.part
		}
		all[i].name = unique(r.name, func(name string) bool { return taken[name] })
		taken[all[i].name] = true
	}
}

func unique(base string, taken func(string) bool) string {
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	return name
}

// chooseRemovals marks the definitions that nothing needs any more.
func (m *migration) chooseRemovals() {
	for _, f := range m.filters {
		if f.listed {
			continue
		}
		if reason := m.reasonToKeep(f); reason != "" {
			m.notef(f.Key, "the definition of %s stays: %s", f.id(), reason)
		} else {
			f.removed = true
		}
	}
	// A definition must stay if an alias uses its anchor. It may hold aliases of its own, so this repeats until none is found.
	for {
		f, alias := m.aliasedRemoval()
		if f == nil {
			return
		}
		f.removed = false
		m.notef(f.Key, "the definition of %s stays: line %d uses its anchor %s", f.id(), alias.Line, alias.Value)
	}
}

func (m *migration) reasonToKeep(f *filter) string {
	switch {
	case len(f.usedFor) == 0:
		return fmt.Sprintf("no pipeline in %s lists it", m.subject())
	case m.hidden != nil:
		return fmt.Sprintf("line %d may name it", m.hidden.Line)
	case !slices.Contains(m.section.Content, f.Key):
		return "it is merged in from another mapping"
	}
	if list := m.listedElsewhere(f.id()); list != nil {
		return fmt.Sprintf("line %d lists it, in a config that does not define it", list.Line)
	}
	for _, s := range signals {
		if !f.usedFor[s.name] && !f.translations[s.name].isEmpty() {
			return fmt.Sprintf("no pipeline uses its conditions for %s, which would be lost", s.name)
		}
	}
	return ""
}

// listedElsewhere returns a pipeline's list that has the ID, in a config that does not define it.
// Some charts merge the configs of their values.
func (m *migration) listedElsewhere(id string) *yaml.Node {
	for _, config := range m.file.Configs {
		if configfile.Lookup(config.Root, "processors", id) != nil {
			continue
		}
		for _, p := range pipelinesOf(config) {
			list := configfile.Lookup(p.Value, "processors")
			if list != nil && slices.ContainsFunc(list.Content, func(item *yaml.Node) bool { return configfile.Resolve(item).Value == id }) {
				return list
			}
		}
	}
	return nil
}

// removedNodes maps each node inside a definition that is being removed to its filter.
func (m *migration) removedNodes() map[*yaml.Node]*filter {
	owners := map[*yaml.Node]*filter{}
	for _, f := range m.filters {
		if i := slices.Index(m.section.Content, f.Key); f.removed {
			for _, top := range m.section.Content[i : i+2] {
				configfile.Walk(top, func(n *yaml.Node) { owners[n] = f })
			}
		}
	}
	return owners
}

// aliasedRemoval finds a definition that would take an anchor away from an alias that stays.
func (m *migration) aliasedRemoval() (owner *filter, alias *yaml.Node) {
	removed := m.removedNodes()
	configfile.Walk(m.configs[0].Document, func(n *yaml.Node) {
		if owner == nil && n.Kind == yaml.AliasNode && removed[n] == nil {
			owner, alias = removed[n.Alias], n
		}
	})
	return owner, alias
}
