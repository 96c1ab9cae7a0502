// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package effective

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// chartName is the upstream chart's, and so the key of its values in a chart that depends on it.
const chartName = "opentelemetry-collector"

// chartDefaults is the part of that chart's default config that bears on a hazard.
var chartDefaults = mustParse(`
extensions: {health_check: {}}
receivers:
  otlp: {protocols: {grpc: {endpoint: "${env:MY_POD_IP}:4317"}, http: {endpoint: "${env:MY_POD_IP}:4318"}}}
  jaeger: {}
  zipkin: {}
  prometheus: {}
processors:
  memory_limiter: {check_interval: 5s, limit_percentage: 80, spike_limit_percentage: 25}
  batch: {}
exporters: {debug: {}}
service:
  extensions: [health_check]
  pipelines:
    traces: {receivers: [otlp, jaeger, zipkin], processors: [memory_limiter, batch], exporters: [debug]}
    metrics: {receivers: [otlp, prometheus], processors: [memory_limiter, batch], exporters: [debug]}
    logs: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [debug]}
`)

// presets are those that put a component to use which the values may configure or refer to.
var presets = []struct {
	flag, list []string
	id         string
}{
	{[]string{"hostMetrics", "enabled"}, []string{"pipelines", "metrics", "receivers"}, "hostmetrics"},
	{[]string{"hostMetrics", "enabled"}, []string{"pipelines", "metrics", "receivers"}, "host_metrics"},
	{[]string{"logsCollection", "storeCheckpoints"}, []string{"extensions"}, "file_storage"},
	{[]string{"annotationDiscovery", "logs", "enabled"}, []string{"extensions"}, "k8s_observer"},
	{[]string{"annotationDiscovery", "metrics", "enabled"}, []string{"extensions"}, "k8s_observer"},
}

// chartValues is one set of values for the upstream chart.
type chartValues struct {
	node *yaml.Node
	// prefix is the path to them.
	prefix string
}

// findChartValues looks at the top of each document, and one level down for the values of a subchart.
func findChartValues(documents []*yaml.Node) []chartValues {
	var found []chartValues
	for _, top := range documents {
		if configfile.Lookup(top, "kind") != nil {
			continue
		}
		// That chart takes no config as a string.
		if configfile.Text(top, "config") == "" && (hasChartMode(top) || leansOnChart(top)) {
			found = append(found, chartValues{top, ""})
		}
		for _, e := range configfile.Entries(top) {
			// Other charts have blocks with a mode too, in which the config is whole.
			isAlias := hasChartMode(e.Value) && leansOnChart(e.Value)
			if (isAlias || e.Key.Value == chartName) && configfile.Text(e.Value, "enabled") != "false" {
				found = append(found, chartValues{e.Value, e.Key.Value + "."})
			}
		}
	}
	return found
}

// hasChartMode looks for the one value that the chart requires.
func hasChartMode(n *yaml.Node) bool {
	return slices.Contains([]string{"daemonset", "deployment", "statefulset"}, configfile.Text(n, "mode"))
}

// leansOnChart reports whether values have the chart's own keys, or a config that is not whole.
func leansOnChart(top *yaml.Node) bool {
	config := configfile.Lookup(top, "config")
	has := func(key string) bool { return configfile.Lookup(config, key) != nil }
	isPart := !has("receivers") || !has("exporters") || configfile.Lookup(config, "service", "pipelines") == nil
	return configfile.Lookup(top, "alternateConfig") != nil ||
		slices.ContainsFunc(append(slices.Clone(sections), "service"), has) && (isPart || configfile.Lookup(top, "presets") != nil)
}

// holds reports whether the config is one of those that the chart chooses from.
func (v chartValues) holds(c configfile.Config) bool {
	return c.Root == v.node || c.Root == configfile.Lookup(v.node, "config") || c.Root == configfile.Lookup(v.node, "alternateConfig")
}

// merged returns the config that the chart makes of the values, and its place.
func (v chartValues) merged(env environment) (Value, string) {
	all := convert(v.node, "", v.node.Line, env)
	key := "alternateConfig"
	root := all.Get(key)
	if len(root.Children) == 0 {
		key = "config"
		root = all.Get(key)
		root.kind = mapping
		root.fill(chartDefaults, true)
	}
	for _, p := range presets {
		ids := root.edit(append([]string{"service"}, p.list...)...)
		if ids == nil || ids.Contains(p.id) || all.Get("presets").Get(p.flag...).Text != "true" {
			continue
		}
		// A receiver matters only under the name by which the values configure it.
		if p.list[0] == "extensions" || root.Get("receivers", p.id).IsSet() {
			ids.Children = append(ids.Children, Value{Key: strconv.Itoa(len(ids.Children)), Line: ids.Line, Text: p.id, Raw: p.id, Default: true, kind: scalar})
		}
	}
	return root, v.prefix + key
}
