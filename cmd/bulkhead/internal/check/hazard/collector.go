// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/advice"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/pipelines"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// collector is what the rules ask their questions of.
type collector struct {
	advice.Collector
	root      effective.Value
	graph     pipelines.Graph
	pipelines []pipeline
	// inUse holds the components that are defined, and that a pipeline or service::extensions names.
	inUse  []instance
	queues []queue
	// queued is the memory of all queues when they are full.
	queued int64
}

type instance struct {
	suspect.Instance
	effective.Value
}

type pipeline struct {
	id                               string
	line                             int
	receivers, processors, exporters effective.Value
}

func newCollector(config effective.Config) collector {
	c := collector{Collector: advice.Collector{Config: config.Recorded(), Limit: config.Limit}, root: config.Root}
	c.graph = pipelines.New(c.Config)
	for _, p := range c.root.Get("service", "pipelines").Children {
		c.pipelines = append(c.pipelines, pipeline{p.Key, p.Line, p.Get("receivers"), p.Get("processors"), p.Get("exporters")})
	}
	for _, in := range c.graph.Instances("") {
		if settings := c.root.Get(string(in.Kind)+"s", in.ID); settings.IsSet() {
			c.inUse = append(c.inUse, instance{in, settings})
		}
	}
	c.queues, c.queued = c.measureQueues()
	return c
}

// instances lists those in use of one package, under any of its type's names.
func (c collector) instances(pkg string) []instance {
	return slices.DeleteFunc(slices.Clone(c.inUse), func(in instance) bool { return in.Component().Name != pkg })
}

func (c collector) exporters() []instance {
	return slices.DeleteFunc(slices.Clone(c.inUse), func(in instance) bool { return in.Kind != suspect.Exporter })
}

func (c collector) isConnector(id string) bool { return c.root.Get("connectors", id).IsSet() }

// packageOf names the code of a component, whichever of its type's names the id has.
func packageOf(kind suspect.Kind, id string) string {
	return suspect.Instance{Kind: kind, ID: id}.Component().Name
}

// indexOf finds the pipeline's first processor of a package.
func (p pipeline) indexOf(pkg string) int {
	return slices.IndexFunc(p.processors.Children, func(id effective.Value) bool { return packageOf(suspect.Processor, id.Text) == pkg })
}

// withProcessors is the config that gives the pipeline another list of processors.
func (p pipeline) withProcessors(ids []string) string {
	return snippet(ids, "service", "pipelines", p.id, "processors")
}

func (p pipeline) signal() string {
	signal, _, _ := strings.Cut(p.id, "/")
	return signal
}

// hostOf returns false if a reference hides the host of an endpoint.
func hostOf(endpoint effective.Value) (string, bool) {
	// A reference in the place of the port may have a colon of its own.
	written, _, _ := strings.Cut(endpoint.Text, "${")
	host, _, err := net.SplitHostPort(written)
	return host, err == nil
}

// isLocal reports whether a server listens on loopback or on a Unix socket.
func isLocal(server effective.Value) bool {
	endpoint := server.Get("endpoint")
	host, _ := hostOf(endpoint)
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback() || server.Get("transport").Text == "unix" || strings.HasPrefix(endpoint.Text, "/")
}

func isAllInterfaces(endpoint effective.Value) bool {
	host, known := hostOf(endpoint)
	address, _ := netip.ParseAddr(host)
	return known && (host == "" || address.IsUnspecified())
}
