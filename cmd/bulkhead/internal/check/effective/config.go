// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package effective works out the configs of a file as their collectors will see them: with anchors and
// variables resolved, the defaults of the chart and of the exporters filled in, and the container's memory limit.
// Each value keeps its line, and one that cannot be known here says so.
package effective

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// These bound the time of a check, which grows with their product.
const (
	maxValues = 50_000
	// maxParts counts components and pipelines.
	maxParts = 2_000
)

// sections are those that define components.
var sections = []string{"receivers", "processors", "exporters", "connectors", "extensions"}

// Config is one collector's.
type Config struct {
	Root Value
	// Place says which config of a file it is. It is empty if that is the whole file.
	Place string
	// Limit is zero if the file states none.
	Limit profilestore.Limit
	// LimitLine is where the file states it.
	LimitLine int
}

// Of returns the configs of a file that have pipelines, and notes on what it passed over.
func Of(file *configfile.File) ([]Config, []string, error) {
	r := reader{file: file}
	charts := findChartValues(file.Documents)
	for _, values := range charts {
		s := ofContainer(values.node)
		root, place := values.merged(s.env)
		r.add(Config{Root: root, Place: place}, s)
		if root.Key != "alternateConfig" {
			r.notes = append(r.notes, fmt.Sprintf("%s:%d: merged with the defaults of the %s chart; "+
				`for another chart, or for all that presets add, check the output of "helm template"`, file.Name(), root.Line, chartName))
		}
	}
	for _, c := range file.Configs {
		if slices.ContainsFunc(charts, func(v chartValues) bool { return v.holds(c) }) {
			continue
		}
		if len(charts) > 0 && c.Place == "" && configfile.Lookup(c.Root, "service", "pipelines") == nil {
			// The reader found no config in the values, and so offers the whole file as one.
			continue
		}
		s := surroundingsOf(c)
		r.add(Config{Root: convert(c.Root, "", c.Root.Line, s.env), Place: c.Place}, s)
	}
	for _, c := range r.configs {
		if err := c.validate(); err != nil {
			return nil, nil, fmt.Errorf("%s:%w", file.Name(), err)
		}
	}
	slices.SortStableFunc(r.configs, func(a, b Config) int { return cmp.Compare(a.Root.Line, b.Root.Line) })
	return r.configs, r.notes, nil
}

// validate refuses a config that would pass only because it cannot be read. The error begins with a line.
func (c Config) validate() error {
	if c.Root.count() > maxValues {
		return fmt.Errorf("%d: the config has over %d values, which is too many to check", c.Root.Line, maxValues)
	}
	parts := len(c.Root.Get("service", "pipelines").Children)
	for _, section := range sections {
		parts += len(c.Root.Get(section).Children)
		for _, component := range c.Root.Get(section).Children {
			if component.Raw != "" && component.Raw == component.Text && !component.Unknown {
				return fmt.Errorf("%d: the settings of %s are not a mapping; does a colon lack a plain space after it?", component.Line, component.Key)
			}
		}
	}
	if parts > maxParts {
		return fmt.Errorf("%d: the config has over %d components and pipelines, which is too many to check", c.Root.Line, maxParts)
	}
	return nil
}

type reader struct {
	file    *configfile.File
	configs []Config
	notes   []string
}

func (r *reader) add(c Config, s surroundings) {
	if len(c.Root.Get("service", "pipelines").Children) == 0 {
		r.notes = append(r.notes, fmt.Sprintf("%s:%d: there is no 'service::pipelines' here, so nothing says which components run", r.file.Name(), c.Root.Line))
		return
	}
	if s.limit != nil {
		limit, err := ParseLimit(s.limit.Value)
		if err != nil {
			r.notes = append(r.notes, r.file.Errorf(s.limit, "the memory limit is passed over: %w", err).Error())
		} else {
			c.Limit = profilestore.Limit{Bytes: limit, Source: profilestore.LimitCgroup}
			c.LimitLine = s.limit.Line
		}
	}
	if c.Limit.Bytes == 0 {
		c.takeAssumedLimit()
	}
	c.fillDefaults(s)
	r.configs = append(r.configs, c)
}

// takeAssumedLimit reads the limit that admission or selfprofiler is told.
func (c *Config) takeAssumedLimit() {
	for _, id := range c.Root.Get("service", "extensions").Children {
		stated := c.Root.Get("extensions", id.Text, "memory", "assumed_limit_mib")
		if limit, err := ParseLimit(stated.Text + "MiB"); err == nil {
			c.Limit = profilestore.Limit{Bytes: limit, Source: profilestore.LimitAssumed}
			c.LimitLine = stated.Line
			return
		}
	}
}

var (
	queueDefaults = mustParse(`sending_queue: {queue_size: 1000}`)
	// exporterDefaults are those of v0.165.0, by the exporter's package. The queue of any other counts only if its size is written.
	exporterDefaults = map[string]Value{
		"otlpexporter":           queueDefaults,
		"otlphttpexporter":       queueDefaults,
		suspect.RemoteWrite.Name: mustParse(`remote_write_queue: {queue_size: 10000}`),
	}
	walDefaults = mustParse(`buffer_size: 300`)

	loopbackServer = mustParse(`endpoint: "localhost:0"`)
	openServer     = mustParse(`endpoint: "0.0.0.0:0"`)
)

func (c *Config) fillDefaults(s surroundings) {
	for _, exporter := range c.Root.Get("exporters").Children {
		if defaults, ok := exporterDefaults[suspect.Instance{Kind: suspect.Exporter, ID: exporter.Key}.Component().Name]; ok {
			c.Root.edit("exporters", exporter.Key).fill(defaults, false)
		}
		if len(exporter.Get("wal").Children) > 0 {
			c.Root.edit("exporters", exporter.Key, "wal").fill(walDefaults, false)
		}
	}
	server := loopbackServer
	if s.opensPorts {
		server = openServer
	}
	for _, receiver := range c.Root.Get("receivers").Children {
		if !configfile.HasType(receiver.Key, "otlp") {
			continue
		}
		for _, protocol := range receiver.Get("protocols").Children {
			c.Root.edit("receivers", receiver.Key, "protocols", protocol.Key).fill(server, false)
		}
	}
}

func (v Value) count() int {
	n := 1
	for _, child := range v.Children {
		n += child.count()
	}
	return n
}

// Recorded returns the config in the form in which a running collector records it, which is what the advice reads.
func (c Config) Recorded() *profilestore.Config {
	settings := map[string]profilestore.Setting{}
	for _, section := range c.Root.Children {
		record(settings, section.Key, section)
	}
	// A connector is told from a receiver or an exporter by its definition, which may be empty.
	for _, connector := range c.Root.Get("connectors").Children {
		settings["connectors::"+connector.Key] = profilestore.Setting{Type: profilestore.Section}
	}
	return &profilestore.Config{Settings: settings}
}

func record(settings map[string]profilestore.Setting, path string, v Value) {
	switch {
	case slices.Contains([]string{"batch", "grpc", "http", "wal"}, v.Key) && !v.IsOn():
		// The Collector has no settings for an optional section that is disabled.
	case v.kind == scalar && v.Text != "":
		settings[path] = profilestore.Setting{Type: profilestore.String, Value: v.Text}
	case v.Key == "batch" && len(v.Children) == 0:
		// A queue's batch is on even if it is left empty.
		settings[path] = profilestore.Setting{Type: profilestore.Section}
	default:
		for _, child := range v.Children {
			record(settings, path+"::"+child.Key, child)
		}
	}
}
