// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package migrate rewrites chains of contrib's filter processor, as of
// v0.165.0, into routingfilter processors that pass the same data.
package migrate

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// Result is a migrated config.
type Result struct {
	Config []byte
	// Notes tell what was replaced, and what stays and why. Each names a line of the original.
	Notes []string
}

// filter is one definition under "processors".
type filter struct {
	configfile.Entry
	translations map[string]translation // by signal
	usedFor      map[string]bool        // by signal
	// listed is set if a pipeline still names the filter afterwards.
	listed  bool
	removed bool
}

func (f *filter) id() string { return f.Key.Value }

// chain is a list of processors. An anchor can make it that of several pipelines.
type chain struct {
	list      *yaml.Node
	pipelines []string
	signals   []string
	changes   []configfile.Change
}

// processor is a routingfilter to be written.
type processor struct {
	id     string
	tables map[string][]rule // by signal
}

type migration struct {
	file       *configfile.File
	section    *yaml.Node // the value of "processors"
	filters    []*filter
	chains     []*chain
	processors []processor
	// replacements holds the IDs that stand for a run, so that equal runs share them.
	replacements map[string][]string
	// hidden is a reference that stands where a pipeline could name a filter.
	hidden *yaml.Node
	notes  []string
}

// Migrate edits the file. It fails only if it cannot find the pipelines, or
// cannot write the result; a filter that it cannot translate is left in place.
func Migrate(file *configfile.File) (Result, error) {
	if err := file.RequireNesting("processors", "service::pipelines"); err != nil {
		return Result{}, err
	}
	m := &migration{file: file, section: configfile.Lookup(file.Root, "processors"), replacements: map[string][]string{}}
	if err := m.findChains(); err != nil {
		return Result{}, err
	}
	m.findFilters()
	if len(m.filters) == 0 {
		m.notef(file.Root, "nothing to migrate: this file defines no filter under processors")
	}
	for _, c := range m.chains {
		m.plan(c)
	}
	for _, p := range m.processors {
		if err := p.check(); err != nil {
			return Result{}, file.Errorf(m.section, "%s would not pass validate: %w", p.id, err)
		}
	}
	m.chooseRemovals()
	m.write()
	config := file.Bytes()
	if err := m.verify(config); err != nil {
		return Result{}, file.Errorf(m.section, "cannot rewrite this file without changing something else (%w); "+
			"write processors and the pipelines' lists without anchors, in plain block style", err)
	}
	return Result{Config: config, Notes: m.notes}, nil
}

func (m *migration) notef(n *yaml.Node, format string, args ...any) {
	if note := m.file.Errorf(n, format, args...).Error(); !slices.Contains(m.notes, note) {
		m.notes = append(m.notes, note)
	}
}

func (m *migration) findFilters() {
	for _, e := range configfile.Entries(m.section) {
		if !configfile.HasType(e.Key.Value, "filter") {
			continue
		}
		f := &filter{Entry: e, translations: map[string]translation{}, usedFor: map[string]bool{}}
		for _, s := range signals {
			t := translate(e.Value, s)
			for i := range t.rules {
				t.rules[i].name, t.rules[i].filterKey = nameOf(f.id()), e.Key
			}
			f.translations[s.name] = t
		}
		m.filters = append(m.filters, f)
	}
}

func (m *migration) findChains() error {
	pipelines := configfile.Entries(configfile.Lookup(m.file.Root, "service", "pipelines"))
	if len(pipelines) == 0 {
		return m.file.Errorf(m.file.Root, "no service::pipelines here; give one file that has "+
			"both the filters and the pipelines that use them")
	}
	for _, p := range pipelines {
		list := configfile.Lookup(p.Value, "processors")
		for _, n := range []*yaml.Node{p.Value, list} {
			if configfile.IsNull(n) || n.Kind != yaml.ScalarNode {
				continue
			}
			m.hidden = n
			m.notef(n, "pipeline %s stays: its processors are not written out as a list", p.Key.Value)
		}
		if list == nil || list.Kind != yaml.SequenceNode {
			continue
		}
		kind, _, _ := strings.Cut(p.Key.Value, "/")
		if !slices.ContainsFunc(signals, func(s signal) bool { return s.name == kind }) {
			return m.file.Errorf(p.Key, "pipeline %q is not of the type metrics, logs, traces or profiles", p.Key.Value)
		}
		i := slices.IndexFunc(m.chains, func(c *chain) bool { return c.list == list })
		if i < 0 {
			i = len(m.chains)
			m.chains = append(m.chains, &chain{list: list, changes: make([]configfile.Change, len(list.Content))})
		}
		c := m.chains[i]
		c.pipelines = append(c.pipelines, p.Key.Value)
		if !slices.Contains(c.signals, kind) {
			c.signals = append(c.signals, kind)
		}
	}
	return nil
}
