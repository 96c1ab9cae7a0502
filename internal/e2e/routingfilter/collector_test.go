// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// asYAML uses the fact that JSON is YAML.
func asYAML(tb testing.TB, v any) string {
	text, err := json.Marshal(v)
	require.NoError(tb, err)
	return string(text)
}

func receiver(endpoint string) string {
	return fmt.Sprintf("receivers: {otlp: {protocols: {http: {endpoint: %q}}}}\n", endpoint)
}

// exporter has no queue, so a batch has arrived when its sender is answered.
func exporter(url string) string {
	return fmt.Sprintf("{endpoint: %q, sending_queue: {enabled: false}, retry_on_failure: {enabled: false}}", url)
}

// requireFiltered compares the one batch that arrived with what the filter processor leaves of sent.
func requireFiltered[B any](t *testing.T, s signal[B], arrived *rig.Batches[B], sent B, conditions ...string) (kept int) {
	stock := s.flat(t, conditions)
	require.NoError(t, stock.consume(t.Context(), s.clone(sent)))
	got := arrived.Drain()
	require.Len(t, got, 1)
	require.True(t, bytes.Equal(s.wire(t, stock.outputs[0]), s.wire(t, got[0])), "the %s differ from those of the filter processor", s.key)
	kept = s.count(got[0])
	require.Less(t, kept, s.count(sent))
	return kept
}

func TestProcessorDropsWhatFilterDropsAndCountsIt(t *testing.T) {
	endpoint, sink := rig.Endpoint(t), rig.NewSink(t)
	c := rig.Start(t, receiver(endpoint)+fmt.Sprintf(`
processors:
  memory_limiter: {check_interval: 1s, limit_mib: 4000}
  routingfilter: {metrics: {rules: %s}, logs: {rules: %s}, traces: {rules: %s}}
exporters: {otlp_http: %s}
service:
  pipelines:
    metrics: &all {receivers: [otlp], processors: [memory_limiter, routingfilter], exporters: [otlp_http]}
    logs: *all
    traces: *all
`, asYAML(t, dropRules(ringConditions)), asYAML(t, dropRules(logConditions)), asYAML(t, dropRules(spanConditions)), exporter(sink.URL)))

	md, ld, td := ringWorkload(120), logWorkload(), spanWorkload()
	for round := range 2 {
		if round > 0 {
			c.Reload()
		}
		require.NoError(t, rig.SendMetrics(endpoint, md))
		require.NoError(t, rig.SendLogs(endpoint, ld))
		require.NoError(t, rig.SendTraces(endpoint, td))
		telemetry := c.Telemetry()
		for key, n := range map[string]struct{ in, out int }{
			"metrics": {md.DataPointCount(), requireFiltered(t, metrics, &sink.Metrics, md, ringConditions...)},
			"logs":    {ld.LogRecordCount(), requireFiltered(t, logs, &sink.Logs, ld, logConditions...)},
			"traces":  {td.SpanCount(), requireFiltered(t, traces, &sink.Traces, td, spanConditions...)},
		} {
			sum := func(name string, labels ...string) int {
				return int(telemetry.Select("otelcol_processor_"+name, append(labels, "processor", "routingfilter", "otel_signal", key)...).Sum())
			}
			assert.Equal(t, []int{n.in, n.out, n.out, n.in - n.out}, []int{
				sum("incoming_items"), sum("outgoing_items"), sum("routingfilter_items", "action", "keep"), sum("routingfilter_items", "action", "drop"),
			}, key)
		}
		assert.EqualValues(t, 20*3, telemetry.Select("otelcol_processor_routingfilter_items", "otel_signal", "metrics", "rule", "rule-4").Sum())
		assert.Len(t, telemetry.Select("otelcol_processor_incoming_items", "processor", "memory_limiter"), 3, "both feed the standard counter")
	}
	c.Stop()
	assert.Equal(t, 1, strings.Count(c.Log(), "\twarn\t"), "the one warning is the collector's own, of the reload")
}

func TestConnectorRoutesWhileOneBackendIsDown(t *testing.T) {
	endpoint, premium, archive, cheap := rig.Endpoint(t), rig.NewSink(t), rig.NewSink(t), rig.NewSink(t)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	c := rig.Start(t, receiver(endpoint)+fmt.Sprintf(`
connectors:
  routingfilter:
    metrics:
      default_pipelines: [metrics/down, metrics/cheap]
      rules:
        - {name: critical, pipelines: [metrics/premium, metrics/archive], conditions: ['resource.attributes["ring"] <= 1']}
        - {name: user-time, pipelines: [metrics/premium], conditions: ['datapoint.attributes["state"] == "user"']}
        - {name: noise, action: drop, conditions: ['resource.attributes["ring"] == 5']}
exporters: {otlp_http/premium: %s, otlp_http/archive: %s, otlp_http/cheap: %s, otlp_http/down: %s}
service:
  pipelines:
    metrics: {receivers: [otlp], exporters: [routingfilter]}
    metrics/premium: {receivers: [routingfilter], exporters: [otlp_http/premium]}
    metrics/archive: {receivers: [routingfilter], exporters: [otlp_http/archive]}
    metrics/cheap: {receivers: [routingfilter], exporters: [otlp_http/cheap]}
    metrics/down: {receivers: [routingfilter], exporters: [otlp_http/down]}
`, exporter(premium.URL), exporter(archive.URL), exporter(cheap.URL), exporter(down.URL)))

	md := ringWorkload(60)
	require.ErrorContains(t, rig.SendMetrics(endpoint, md), "503", "the sender is told that it may try again")
	const ring, state = `resource.attributes["ring"]`, `datapoint.attributes["state"]`
	requireFiltered(t, metrics, &premium.Metrics, md, ring+` > 1 and `+state+` != "user"`)
	requireFiltered(t, metrics, &archive.Metrics, md, ring+` > 1`)
	requireFiltered(t, metrics, &cheap.Metrics, md, ring+` <= 1`, ring+` == 5`, state+` == "user"`)
	for rule, want := range map[string]float64{"critical": 20 * 12, "user-time": 40, "noise": 10 * 11, "default": 30 * 11} {
		assert.Equal(t, want, c.Telemetry().Select("otelcol_connector_routingfilter_items", "rule", rule).Sum(), rule)
	}
	c.Stop()
}

func TestProfileLeavesNoStringWhereItDoesNotGo(t *testing.T) {
	endpoint, a, b := rig.Endpoint(t), rig.NewSink(t), rig.NewSink(t)
	c := rig.Setup{Args: []string{"--feature-gates", "service.profilesSupport"}, Config: receiver(endpoint) + fmt.Sprintf(`
processors:
  routingfilter:
    profiles:
      rules: [{name: secret, action: drop, conditions: ['resource.attributes["tenant"] == "secret"']}]
connectors:
  routingfilter/split:
    profiles:
      default_pipelines: [profiles/a]
      rules: [{name: b, pipelines: [profiles/b], conditions: ['resource.attributes["tenant"] == "b"']}]
exporters: {otlp_http/a: %s, otlp_http/b: %s}
service:
  pipelines:
    profiles: {receivers: [otlp], processors: [routingfilter], exporters: [routingfilter/split]}
    profiles/a: {receivers: [routingfilter/split], exporters: [otlp_http/a]}
    profiles/b: {receivers: [routingfilter/split], exporters: [otlp_http/b]}
`, exporter(a.URL), exporter(b.URL))}.Start(t)

	pd := pprofile.NewProfiles()
	pd.Dictionary().StringTable().Append("")
	for i, tenant := range []string{"secret", "a", "b"} {
		pd.Dictionary().StringTable().Append("type of " + tenant)
		r := pd.ResourceProfiles().AppendEmpty()
		r.Resource().Attributes().PutStr("tenant", tenant)
		p := r.ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()
		p.SampleType().SetTypeStrindex(int32(i + 1))
		p.Samples().AppendEmpty().Values().Append(1)
	}
	body, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
	require.NoError(t, err)
	resp, err := http.Post("http://"+endpoint+"/v1development/profiles", "application/x-protobuf", bytes.NewReader(body))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	require.Equal(t, http.StatusOK, resp.StatusCode)

	for tenant, sink := range map[string]*rig.Sink{"a": a, "b": b} {
		got := sink.Profiles.Next(t)
		table := got.Dictionary().StringTable().AsRaw()
		assert.ElementsMatch(t, []string{"", "type of " + tenant, "tenant", tenant}, table)
		assert.Equal(t, "type of "+tenant, table[got.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().At(0).SampleType().TypeStrindex()])
	}
	c.Stop()
}

// withRules returns a config whose one table serves some metrics pipelines.
func withRules(tb testing.TB, pipelines int, list []any) rig.Setup {
	all := yaml{}
	for i := range pipelines {
		all[fmt.Sprint("metrics/", i)] = yaml{"receivers": []any{"otlp"}, "processors": []any{"routingfilter"}, "exporters": []any{"nop"}}
	}
	return rig.Setup{Config: receiver(rig.Endpoint(tb)) + fmt.Sprintf(
		"processors: {routingfilter: {metrics: {rules: %s}}}\nexporters: {nop: {}}\nservice: {pipelines: %s}\n", asYAML(tb, list), asYAML(tb, all))}
}

func TestValidateNamesTheRuleAndTheCause(t *testing.T) {
	for want, conditions := range map[string][]string{
		`'metrics::rules::1::conditions::0' (rule "rule-1"): column 20: `: {"true", `metric.name == "a" && true`},
		"(hint: write `or` for `||`)":                                     {`metric.name == "a" || true`},
		"brackets are nested 5000 deep, and the limit is 10":              {strings.Repeat("(", 5000)},
		"there are 20001 conditions, and the limit is 20000":              slices.Repeat([]string{"true"}, 20_001),
	} {
		out, err := withRules(t, 1, dropRules(conditions)).Validate(t)
		require.Error(t, err)
		assert.Contains(t, out, "processors::routingfilter")
		assert.Contains(t, out, want)
	}

	out, err := rig.Setup{Config: receiver(rig.Endpoint(t)) + `
connectors: {routingfilter: {logs: {default_pipelines: [logs/typo]}}}
exporters: {nop: {}}
service:
  pipelines:
    logs: {receivers: [otlp], exporters: [routingfilter]}
    logs/out: {receivers: [routingfilter], exporters: [nop]}
`}.Validate(t)
	require.Error(t, err)
	assert.Contains(t, out, `'logs::default_pipelines': there is no pipeline "logs/typo"`)
}

func TestUnreachableRuleWarnsAtStartUpAndNotInValidate(t *testing.T) {
	setup := withRules(t, 1, dropRules([]string{"true", `metric.name == "a"`}))
	out, err := setup.Validate(t)
	require.NoError(t, err)
	assert.Empty(t, out)
	assert.Contains(t, setup.Start(t).Log(), "is unreachable: the earlier rule")
}
