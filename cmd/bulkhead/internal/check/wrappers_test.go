// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
)

const manifests = `kind: ConfigMap
metadata: {name: agent}
data:
  relay: |
    receivers: {otlp: {protocols: {grpc: }}}
    processors:
      memory_limiter:
        limit_mib: ${env:LIMIT} # <- limiter_size
    extensions:
      pprof: {endpoint: "${env:POD_IP:-0.0.0.0}:1777"}
    service:
      extensions: [pprof]
      pipelines:
        logs: {receivers: [otlp], processors: [memory_limiter], exporters: [debug]}
---
kind: DaemonSet
metadata: {name: agent}
spec:
  template:
    spec:
      volumes: [{name: conf, configMap: {name: agent}}]
      containers:
        - resources: {limits: {memory: 4Gi}}
        - volumeMounts: [{name: conf}]
          env: [{name: LIMIT, value: "400"}, {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          resources: {limits: {memory: 256Mi}}
---
kind: OpenTelemetryCollector
metadata: {name: gateway}
spec:
  resources: {limits: {memory: 1G}}
  config:
    receivers:
      otlp:
        protocols:
          grpc: {} # <- no_admission
    exporters:
      otlp: {} # <- queue_over_limit
    service:
      pipelines:
        logs: {receivers: [otlp], exporters: [otlp]} # <- limiter_missing
`

func TestEachConfigOfManifestsGetsItsOwnContainer(t *testing.T) {
	t.Setenv("LIMIT", "200")
	for _, input := range []string{manifests, "\ufeff" + strings.ReplaceAll(manifests, "\n", "\r\n")} {
		assert.Equal(t, []checked{
			{"ConfigMap agent, data.relay", 5, 256 << 20, 26},
			{"OpenTelemetryCollector gateway, spec.config", 33, 1e9, 31},
		}, requireMarked(t, input).Configs)
	}
}

func TestTheFlagComesBeforeTheFilesLimit(t *testing.T) {
	assert.Equal(t, checked{"ConfigMap agent, data.relay", 5, 512 << 20, 0}, reportOn(t, manifests, "--memory-limit", "512Mi").Configs[0])
}

func TestAPlainConfigReadsOurEnvironmentAndItsAssumedLimit(t *testing.T) {
	config := sound + "extensions::admission::memory::assumed_limit_mib: ${env:LIMIT:-0}\nservice::extensions: [admission]"
	assert.Empty(t, findings(t, config))
	t.Setenv("LIMIT", "512")
	found := findings(t, config)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Fix.Config, "limit_mib: 409")
}

func TestValuesAreMergedWithTheChartsDefaults(t *testing.T) {
	const values = `mode: daemonset
presets:
  hostMetrics: {enabled: true}
  logsCollection: {enabled: true, storeCheckpoints: true}
resources: {limits: {memory: 512Mi}}
config: # <- no_admission
  processors:
    memory_limiter: {limit_mib: 400}
  exporters:
    otlp_http: {sending_queue: {storage: file_storage}}
    otlp_grpc: {} # <- queue_over_limit
  service:
    pipelines:
      metrics: null
      traces: {exporters: [otlp_http, otlp_grpc]}
      logs: {processors: [batch]} # <- limiter_missing
`
	assert.Equal(t, "config", requireMarked(t, values).Configs[0].Place)
	assert.Contains(t, requireMarked(t, strings.TrimPrefix(values, "mode: daemonset")).Notes[0], "merged with the defaults")
	assert.Equal(t, "collector.config", requireMarked(t, "collector:\n"+indent(values)).Configs[0].Place)
	requireMarked(t, `mode: daemonset
presets: {hostMetrics: {enabled: true}}
config:
  receivers:
    otlp: null
    hostmetrics: {scrapers: {process: {}}} # <- process_scraper_uncapped
`)
}

func TestAnAlternateConfigGetsNoDefaults(t *testing.T) {
	r := requireMarked(t, "mode: deployment\nconfig:\n"+indent(exposed)+"\nalternateConfig:\n"+indent(sound))
	assert.Len(t, r.Configs, 1)
}

func TestAnotherChartsPartOfAConfigIsNotBlamedForWhatItLacks(t *testing.T) {
	requireMarked(t, `agent:
  config:
    exporters: {otlp: {auth: {authenticator: headers_setter}}}
    service: {pipelines: {logs: {processors: [batch], exporters: [otlp]}}}
`)
}

func TestAModeAloneDoesNotBringTheChartsDefaults(t *testing.T) {
	const whole = `receivers: {k8s_cluster: }
exporters: {debug: }
service: {pipelines: {metrics/cluster: {receivers: [k8s_cluster], exporters: [debug]}}} # <- limiter_missing
`
	for _, values := range []string{
		"cluster:\n" + indent("mode: deployment\nconfig:\n"+indent(whole)) + "\nshipper: {mode: daemonset}",
		"mode: deployment\nconfig: |\n" + indent(whole),
	} {
		assert.Len(t, requireMarked(t, values).Configs, 1)
	}
}

func TestAnchorsAndMergesLeadToTheLineThatSetsTheKey(t *testing.T) {
	requireMarked(t, `receivers: {otlp: {protocols: {grpc: }}}
exporters:
  otlp/unused: &patient
    retry_on_failure:
      max_elapsed_time: 24h # <- long_retries
  otlp/a: {<<: *patient}
  otlp/b: {<<: *patient, retry_on_failure: {max_elapsed_time: 5m}}
service:
  pipelines:
    logs: {receivers: [otlp], processors: &guarded [memory_limiter], exporters: [otlp/a, otlp/b]}
    traces: {receivers: [otlp], processors: *guarded, exporters: [otlp/a]}
`)
}

func TestConnectorsInACircleEnd(t *testing.T) {
	requireMarked(t, `receivers: {otlp: }
connectors: {forward: }
service: {pipelines: {logs: {receivers: [otlp, forward], exporters: [forward]}}} # <- limiter_missing
`)
}

func TestLimitsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{"512Mi": 512 << 20, "512 MiB": 512 << 20, "0.5Gi": 512 << 20, "2G": 2e9, "500MB": 5e8, "129e6": 129e6, "536870912": 512 << 20} {
		got, err := effective.ParseLimit(text)
		require.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1Gi", "512m", "1.2.3G", "1e99", "80%"} {
		_, err := effective.ParseLimit(text)
		assert.Error(t, err, text)
	}
}
