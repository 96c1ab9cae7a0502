// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package deploy checks the deployment examples as far as can be done without deploying them.
package deploy

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/promql/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// query is an expression, and the labels that the text beside it prints.
type query struct {
	owner, expr string
	printed     []string
}

func captures(pattern, text string) []string {
	var found []string
	for _, m := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

func alertQueries(t *testing.T) []query {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations map[string]string
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(rig.Example(t, "prometheus/alerts.yaml")), &file))
	var queries []query
	for _, group := range file.Groups {
		for _, r := range group.Rules {
			queries = append(queries, query{r.Alert, r.Expr, captures(`\$labels\.(\w+)`, fmt.Sprint(r.Annotations))})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func dashboardQueries(t *testing.T) []query {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(rig.Example(t, "grafana/bulkhead.json")), &dashboard))
	var queries []query
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			m := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(v.Query)
			require.NotNil(t, m, v.Query)
			queries = append(queries, query{"$" + v.Name, m[1], m[2:]})
		}
	}
	for _, p := range dashboard.Panels {
		require.True(t, p.Type == "row" || len(p.Targets) > 0, p.Title)
		for _, target := range p.Targets {
			expr := strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")
			queries = append(queries, query{p.Title, expr, captures(`\{\{(\w+)\}\}`, target.LegendFormat)})
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

// unknownNames lists the metrics, labels and label values of the query that the scrape does not have.
func (q query) unknownNames(t require.TestingT, scrape rig.Samples) (unknown []string) {
	expr, err := parser.NewParser(parser.Options{}).ParseExpr(q.expr)
	require.NoError(t, err, q.owner)
	// Prometheus adds these when it scrapes.
	target := []string{"job", "instance"}
	available, used := slices.Clone(target), slices.Clone(q.printed)
	copies := map[string]string{}
	parser.Inspect(expr, func(node parser.Node, _ []parser.Node) error {
		switch n := node.(type) {
		case *parser.AggregateExpr:
			used = append(used, n.Grouping...)
		case *parser.BinaryExpr:
			if n.VectorMatching != nil {
				used = append(used, n.VectorMatching.MatchingLabels...)
			}
		case *parser.Call:
			if n.Func.Name == "label_replace" {
				copies[n.Args[3].(*parser.StringLiteral).Val] = n.Args[1].(*parser.StringLiteral).Val
			}
		case *parser.VectorSelector:
			samples := scrape.Select(n.Name)
			if len(samples) == 0 {
				unknown = append(unknown, n.Name)
			}
			for _, s := range samples {
				for name := range s.Labels {
					available = append(available, name, copies[name])
				}
			}
			for _, m := range n.LabelMatchers {
				// A misspelt value after != would exclude nothing, so it must occur too.
				if m.Name != model.MetricNameLabel && !slices.Contains(target, m.Name) && len(scrape.Select(n.Name, m.Name, m.Value)) == 0 {
					unknown = append(unknown, m.String())
				}
			}
		}
		return nil
	})
	return append(unknown, slices.DeleteFunc(used, func(name string) bool { return slices.Contains(available, name) })...)
}

// eventful gives each component something to count: a spill, a failing condition, a dry run and a drop.
const eventful = `
extensions:
  admission:
  selfprofiler: {directory: profiles, interval: 1s}
receivers:
  cappedprocess: {collection_interval: 200ms, initial_delay: 0s}
processors:
  resource:
    attributes: [{key: host.name, value: here, action: upsert}]
  ringclassifier:
    state: {path: rings.db}
    rules:
      - {name: everything, ring: 0, budget: 1, conditions: ['resource.attributes["process.pid"] > 0']}
  routingfilter:
    error_mode: silent
    metrics:
      rules:
        - &failing {name: failing, action: drop, conditions: ['Len(resource.attributes["process.pid"]) > 0']}
        - &preview {name: preview, action: drop, dry_run: true, conditions: ['metric.name == "process.cpu.time"']}
        - {name: virtual, action: drop, conditions: ['metric.name == "process.memory.virtual"']}
connectors:
  routingfilter/route:
    error_mode: silent
    metrics:
      rules:
        - *failing
        - *preview
        - {name: memory, pipelines: [metrics/memory], conditions: ['metric.name == "process.memory.usage"']}
exporters:
  nop:
service:
  extensions: [admission, selfprofiler]
  pipelines:
    metrics:
      receivers: [cappedprocess]
      processors: [resource, ringclassifier, routingfilter]
      exporters: [routingfilter/route]
    metrics/memory: {receivers: [routingfilter/route], exporters: [nop]}
`

// afterAKill starts a collector whose last run was killed. It also returns the samples in which
// that killed run reported the clean exit of the run before it.
func afterAKill(t *testing.T) (*rig.Collector, rig.Samples) {
	setup := rig.Setup{Config: eventful, Dir: t.TempDir()}
	setup.Start(t).Stop()
	killed := setup.Start(t)
	var clean rig.Samples
	rig.Until(t, "a snapshot, and the outcome of the first run", func() bool {
		scrape := killed.Telemetry()
		clean = scrape.Select("otelcol_selfprofiler_previous_run")
		return len(clean) > 0 && scrape.Select("otelcol_selfprofiler_snapshots").Sum() > 0
	})
	killed.Kill()
	return setup.Start(t), clean
}

// withDots returns a URL that scrapes the endpoint as Prometheus 3 does, which leaves the dots in labels.
func withDots(t *testing.T, endpoint string) string {
	target, err := url.Parse(endpoint)
	require.NoError(t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL = target
		r.Out.Header.Set("Accept", "text/plain;version=0.0.4;escaping=allow-utf-8")
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestAlertsAndDashboardUseOnlyWhatTheCollectorExposes(t *testing.T) {
	queries := slices.Concat(alertQueries(t), dashboardQueries(t))
	collector, clean := afterAKill(t)

	var scrape rig.Samples
	for signalLabel, endpoint := range map[string]string{"otel_signal": collector.TelemetryURL, "otel.signal": withDots(t, collector.TelemetryURL)} {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			scrape = append(rig.Scrape(t, endpoint), clean...)
			for _, q := range queries {
				assert.Empty(c, q.unknownNames(c, scrape), q.owner)
			}
		}, rig.Patience, 200*time.Millisecond)
		assert.NotEmpty(t, scrape.Select("otelcol_processor_routingfilter_items", signalLabel, "metrics"), signalLabel)
	}

	wrong := query{expr: `sum by (rings) (otelcol_selfprofiler_previous_run{outcome!="good"} + on (pod) otelcol_absent)`, printed: []string{"rule"}}
	assert.ElementsMatch(t, []string{"rings", `outcome!="good"`, "pod", "otelcol_absent", "rule"}, wrong.unknownNames(t, scrape))
}
