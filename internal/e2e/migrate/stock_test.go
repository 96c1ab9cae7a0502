// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package migrate

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// withFilter returns a config that has one filter, in a pipeline of the signal.
func withFilter(endpoint, signal, filter string) string {
	return fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
processors:
  filter/x: %s
exporters: {nop: {}}
service:
  pipelines:
    %s: {receivers: [otlp], processors: [filter/x], exporters: [nop]}
`, endpoint, filter, signal)
}

func TestFilterWithAnEmptyPartStaysExactlyIfStockRefusesIt(t *testing.T) {
	refused := 0
	for signal, filters := range map[string][]string{
		"traces": {
			`{spans: {include: {match_type: strict, services: [a]}, exclude: {match_type: regexp}}}`,
			`{spans: {include: {match_type: strict, span_names: []}}}`,
			`{spans: {exclude: }}`,
			`{spans: {}}`,
			`{spans: {exclude: {match_type: strict, services: [a]}}, traces: {span: []}}`,
			`{spans: {exclude: {match_type: strict, services: [a]}}, traces: {span: }}`,
			`{spans: {exclude: {match_type: strict, services: [a]}}, trace_conditions: []}`,
		},
		"logs": {
			`{logs: {include: {match_type: strict, bodies: [a]}, exclude: {match_type: regexp}}}`,
			`{logs: {exclude: , log_record: ['body == "a"']}}`,
			`{logs: {log_record: ['body == "a"']}, log_conditions: []}`,
			`{log_conditions: }`,
			`{log_conditions: [{context: log, conditions: []}]}`,
			`{log_conditions: [{conditions: []}]}`,
			`{log_conditions: [{context: span, conditions: []}]}`,
		},
		"metrics": {
			`{metrics: {exclude: {match_type: regexp, metric_names: []}}}`,
			`{metrics: {include: {}}, metric_conditions: ['metric.name == "a"']}`,
			`{metrics: {include: {match_type: strict, metric_names: [a]}, datapoint: []}}`,
			`{metrics: {exclude: {match_type: regexp, metric_names: [a], regexp: {cacheenabled: true}}}}`,
			`{metrics: {exclude: {match_type: regexp, metric_names: [a], regexp: {cache: true}}}}`,
		},
	} {
		for _, filter := range filters {
			config := withFilter(rig.Endpoint(t), signal, filter)
			out, err := rig.Setup{Config: config}.Validate(t)
			migrated, notes := mustRun(t, "migrate", rig.WriteFile(t, "config.yaml", config))
			assert.Equal(t, err != nil, migrated == config, "%s\nstock: %s\nmigrate: %s", filter, out, notes)
			if err != nil {
				refused++
				assert.Contains(t, notes, "filter/x stays: ", filter)
			}
		}
	}
	assert.Greater(t, refused, 5)
}

func TestNoteOnPropagateGivesTheStatusesThatSendersGet(t *testing.T) {
	const (
		filter = `{error_mode: propagate, log_conditions: ['Len(log.body) > 0']}`
		record = `{"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"intValue": 1}}]}]}]}`
	)
	status := func(config string) int {
		endpoint := rig.Endpoint(t)
		rig.Setup{Config: config, Env: []string{"ENDPOINT=" + endpoint}}.Start(t)
		resp, err := http.Post("http://"+endpoint+"/v1/logs", "application/json", strings.NewReader(record))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp.StatusCode
	}
	original := withFilter("${env:ENDPOINT}", "logs", filter)
	migrated, notes := mustRun(t, "migrate", rig.WriteFile(t, "config.yaml", original))
	assert.Contains(t, notes, fmt.Sprintf("now gets a permanent error (HTTP %d", status(migrated)))
	assert.Contains(t, notes, fmt.Sprintf("filter gave a retryable one (HTTP %d", status(original)))
}

func TestPatternsThatMatchNoNumberAreMigratedAndPassTheSameData(t *testing.T) {
	c := chains{
		processors: object{"filter/fails": object{"error_mode": "propagate", "log_conditions": []string{`Len(log.severity_number) == 1`}}},
		lists:      map[string][]string{"logs/fails": {"filter/fails"}},
	}
	for i, pattern := range []string{`$^`, `^\s*$`, `^[a-z]*$`, `^(prod|true)?$`, `^[^0-9I]{4,}$`} {
		for _, side := range []string{"include", "exclude"} {
			name := fmt.Sprint(side, i)
			attribute := object{"key": "code", "value": pattern}
			c.processors["filter/"+name] = object{"logs": object{side: object{"match_type": "regexp", "record_attributes": []object{attribute}}}}
			c.lists["logs/"+name] = []string{"filter/" + name}
		}
	}
	c.requireMigratedWhole(t)
}

func TestKeyWithoutAValueMeansWhatItDoesToStock(t *testing.T) {
	var c chains
	require.NoError(t, yaml.Unmarshal([]byte(`
filter/fails: {error_mode: propagate, log_conditions: ['Len(log.severity_number) == 1']}
filter/no-severity: {logs: {exclude: {match_type: regexp, bodies: [e], severity_number: }}}
filter/any-severity: {logs: {exclude: {match_type: regexp, bodies: [e], severity_number: {}}}}
filter/no-include: {logs: {include: , exclude: {match_type: regexp, bodies: [e], severity_texts: }}}
`), &c.processors))
	c.lists = map[string][]string{}
	for id := range c.processors {
		c.lists[strings.Replace(id, "filter", "logs", 1)] = []string{id}
	}
	c.requireMigratedWhole(t)
}

// migrate repeats this name, which is private to the stock filter.
func TestServiceWithoutANameIsCalledWhatStockCallsIt(t *testing.T) {
	var c chains
	require.NoError(t, yaml.Unmarshal([]byte(`
filter/fails: {error_mode: propagate, log_conditions: ['Len(log.severity_number) == 1']}
filter/nameless: {spans: {exclude: {match_type: strict, services: [<nil-service-name>]}}}
filter/named: {spans: {include: {match_type: strict, services: [<nil-service-name>]}}}
`), &c.processors))
	c.lists = map[string][]string{"logs/fails": {"filter/fails"}, "traces/nameless": {"filter/nameless"}, "traces/named": {"filter/named"}}
	c.requireMigratedWhole(t)
}

func (c chains) requireMigratedWhole(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(0, 2))}
	bed := newTestbed(t, c.lists)
	original := g.save(t, bed.config(c.processors))
	migrated, _ := mustRun(t, "migrate", rig.WriteFile(t, "config.yaml", original))
	require.NotRegexp(t, `\bfilter/`, migrated)
	c.requireSameData(t, g, bed, original, migrated)
}
