// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package migrate rewrites chains of contrib's filter processor, as of
// v0.165.0, into routingfilter processors that pass the same data.
package migrate

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// Result is a migrated file.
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

// A migration rewrites one mapping of processors, and the pipelines that use it.
type migration struct {
	file *configfile.File
	// configs is one config, or all those that share the mapping through an anchor.
	configs    []configfile.Config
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

// Migrate edits each config of the file. A filter that it cannot translate is left in place, and so is a config
// whose pipelines it cannot find or whose result it cannot write. It fails only if every config is left in place for such a reason.
func Migrate(file *configfile.File) (Result, error) {
	// Verifying reads the whole file back, so the first attempt verifies once, at the end.
	// Only if that fails does a second attempt verify after each config, to find the bad one.
	var a attempt
	err := file.Try(func() error {
		a = migrateEach(file, func(*configfile.File, []*migration) error { return nil })
		return verify(file, a.done)
	})
	if err != nil {
		a = migrateEach(file, verify)
	}
	if len(a.done) == 0 {
		return Result{}, errors.Join(a.errs...)
	}
	return Result{Config: file.Bytes(), Notes: a.notes}, nil
}

// An attempt is the outcome of one pass over the configs of a file.
type attempt struct {
	done  []*migration
	notes []string
	errs  []error
}

// migrateEach keeps the edits of each migration that check accepts, together with those before it.
func migrateEach(file *configfile.File, check func(*configfile.File, []*migration) error) attempt {
	var a attempt
	for _, m := range migrations(file) {
		withThis := append(slices.Clip(a.done), m)
		err := file.Try(func() error {
			return m.run(func() error { return check(file, withThis) })
		})
		if err != nil {
			a.errs = append(a.errs, err)
			a.notes = append(a.notes, err.Error()+"; this config stays as it is")
			continue
		}
		a.done = withThis
		a.notes = append(a.notes, m.notes...)
	}
	return a
}

func migrations(file *configfile.File) []*migration {
	var all []*migration
	for _, config := range file.Configs {
		section := configfile.Lookup(config.Root, "processors")
		i := slices.IndexFunc(all, func(m *migration) bool { return section != nil && m.section == section })
		if i < 0 {
			i = len(all)
			all = append(all, &migration{file: file, section: section, replacements: map[string][]string{}})
		}
		all[i].configs = append(all[i].configs, config)
	}
	return all
}

// run records its edits in the file, and then calls check.
func (m *migration) run(check func() error) error {
	if err := m.findChains(); err != nil {
		return err
	}
	m.findFilters()
	if len(m.filters) == 0 {
		m.notef(m.configs[0].Root, "nothing to migrate: %s defines no filter under processors", m.subject())
	}
	for _, c := range m.chains {
		m.plan(c)
	}
	if len(m.filters) == 0 {
		return nil
	}
	for _, p := range m.processors {
		if err := p.check(); err != nil {
			return m.file.Errorf(m.section, "%s would not pass validate: %w", p.id, err)
		}
	}
	m.chooseRemovals()
	m.write()
	if err := check(); err != nil {
		return m.file.Errorf(m.section, "cannot rewrite %s without changing something else (%w); "+
			"write processors and the pipelines' lists without anchors, in plain block style", m.subject(), err)
	}
	return nil
}

// subject is how messages name what is being migrated.
func (m *migration) subject() string {
	if len(m.file.Configs) == 1 {
		return "this file"
	}
	return "this config"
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
				t.rules[i].name = nameOf(f.id())
				t.rules[i].filterKey = e.Key
			}
			f.translations[s.name] = t
		}
		m.filters = append(m.filters, f)
	}
}

func (m *migration) findChains() error {
	found := false
	for _, config := range m.configs {
		if err := config.RequireNesting("processors", "service::pipelines"); err != nil {
			return err
		}
		if err := m.addChains(config); err != nil {
			return err
		}
		found = found || len(pipelinesOf(config)) > 0
	}
	if !found {
		return m.file.Errorf(m.configs[0].Root, "no service::pipelines here; give one file that has "+
			"both the filters and the pipelines that use them")
	}
	return nil
}

func pipelinesOf(config configfile.Config) []configfile.Entry {
	return configfile.Entries(configfile.Lookup(config.Root, "service", "pipelines"))
}

func (m *migration) addChains(config configfile.Config) error {
	for _, p := range pipelinesOf(config) {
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
		if !slices.Contains(c.pipelines, p.Key.Value) {
			c.pipelines = append(c.pipelines, p.Key.Value)
		}
		if !slices.Contains(c.signals, kind) {
			c.signals = append(c.signals, kind)
		}
	}
	return nil
}
