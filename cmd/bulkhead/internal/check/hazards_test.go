// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package check

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/hazard"
)

// sound has no finding at a limit of 1 GiB. Each case adds lines to it whose keys have "::", and so reach into it.
const sound = `receivers:
  otlp: {protocols: {grpc: }}
processors:
  memory_limiter: {check_interval: 1s, limit_mib: 800}
  batch:
exporters:
  otlp_http/vendor: {sending_queue: {queue_size: 100}}
service:
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlp_http/vendor]}
`

const (
	traces     = "service::pipelines::traces::"
	queue      = "exporters::otlp_http/vendor::sending_queue"
	retry      = "exporters::otlp_http/vendor::retry_on_failure"
	grpc       = "receivers::otlp::protocols::grpc"
	limiter    = "processors::memory_limiter"
	withDoor   = "\nextensions::admission: {}\nservice::extensions: [admission]"
	withPprof  = "\nservice::extensions: [pprof]"
	withHost   = "\nservice::pipelines::metrics: {receivers: [hostmetrics/all], processors: [memory_limiter], exporters: [debug]}"
	withRemote = "\nservice::pipelines::metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [prometheusremotewrite]}"
	withSpans  = "\n" + traces + "exporters: [span_metrics/tenant]\nservice::pipelines::metrics: {receivers: [span_metrics/tenant], exporters: [debug]}"
)

// toSpanMetrics sends on the spans of transform's pipeline.
const toSpanMetrics = "\nservice::pipelines::traces/t::exporters: [spanmetrics]\nconnectors::spanmetrics: {aggregation_temporality: AGGREGATION_TEMPORALITY_DELTA}"

// transform runs the statements, given as a YAML list, in a pipeline of the signal.
func transform(signal, statements string) string {
	return fmt.Sprintf("processors::transform: {%s_statements: %s}\nservice::pipelines::%ss/t: {receivers: [otlp], processors: [memory_limiter, transform], exporters: [debug]}",
		signal, statements, signal)
}

// A twin is a fault on the first added line, and configs that differ from it by little and are sound.
type twin struct {
	check, instance string
	level           hazard.Level
	fault           string
	safe            []string
}

var twins = []twin{
	{check: "span_metrics_unbounded", instance: "span_metrics/tenant", fault: "connectors::span_metrics/tenant:" + withSpans, safe: []string{
		"connectors::span_metrics/tenant: {aggregation_cardinality_limit: 1_000, series_expiration: 5m}" + withSpans,
		"connectors::span_metrics/tenant: {aggregation_temporality: AGGREGATION_TEMPORALITY_DELTA}" + withSpans,
		"connectors::span_metrics/tenant: {aggregation_cardinality_limit: '${env:NO_SUCH}', metrics_expiration: 5m}" + withSpans,
		"connectors::span_metrics/tenant: ${file:tenant.yaml}" + withSpans,
		"connectors::span_metrics/unused:",
	}},
	{check: "span_metrics_unbounded", instance: "spanmetrics", fault: "connectors::spanmetrics: {metrics_expiration: 5m}" + strings.ReplaceAll(withSpans, "span_metrics/tenant", "spanmetrics")},
	{check: "span_metrics_unbounded", instance: "span_metrics/tenant", level: hazard.Upgrade, fault: "connectors::span_metrics/tenant: {aggregation_cardinality_limit: 100}" + withSpans},
	{check: "span_metrics_unbounded", instance: "span_metrics/tenant", level: hazard.Upgrade, fault: "connectors::span_metrics/tenant: {series_expiration: 5m}" + withSpans},

	{check: "queue_over_limit", instance: "otlp_http/vendor", fault: queue + ": {queue_size: 5000}", safe: []string{
		queue + ": {queue_size: 5000, enabled: False}",
		queue + ": {queue_size: 5000, wait_for_result: true}",
		queue + ": {queue_size: 5000, wait_for_result: '${env:NO_SUCH}'}",
		queue + ": {queue_size: 5000, sizer: items}",
		queue + ": {queue_size: '${env:NO_SUCH}'}",
		queue + ": {queue_size: 5000}\nprocessors::batch: {send_batch_size: 100, send_batch_max_size: 100}",
		queue + ": {queue_size: 5000, storage: file_storage}\nextensions::file_storage:\nservice::extensions: [file_storage]",
	}},
	{check: "queue_over_limit", instance: "otlp_http/vendor", fault: queue + ": {queue_size: 300000000, sizer: bytes}", safe: []string{queue + ": {queue_size: 30000000, sizer: bytes}"}},
	{check: "queue_over_limit", instance: "otlp_http/vendor", fault: queue + ": {queue_size: 9223372036854775807}"},
	{check: "queue_over_limit", instance: "otlp/old", fault: "exporters::otlp/old:\n" + traces + "exporters: [otlp/old]", safe: []string{
		"exporters::awsemf:\n" + traces + "exporters: [awsemf]",
		"exporters::otlp/unused:",
	}},
	{check: "queue_over_limit", instance: "prometheusremotewrite", fault: "exporters::prometheusremotewrite:" + withRemote, safe: []string{
		"exporters::prometheusremotewrite: {remote_write_queue: {enabled: false}}" + withRemote,
	}},
	{check: "queue_over_limit", instance: "prometheusremotewrite", fault: "exporters::prometheusremotewrite: {wal: {directory: wal}}" + withRemote, safe: []string{
		"exporters::prometheusremotewrite: {wal: {directory: wal, buffer_size: 4}}" + withRemote,
	}},

	{check: "limiter_missing", instance: "logs", fault: "service::pipelines::logs: {receivers: [otlp], processors: [batch], exporters: [debug]}", safe: []string{
		"service::pipelines::logs: {receivers: [otlp], processors: '${env:NO_SUCH}', exporters: [debug]}",
		"service::pipelines::logs: {receivers: [otlp], exporters: [debug]}\n" + grpc + ": {middlewares: [{id: admission}]}" + withDoor,
		"service::pipelines::metrics: {receivers: [cappedprocess], exporters: [debug]}\nreceivers::cappedprocess:",
	}},
	{
		check: "limiter_missing", instance: "traces/in",
		fault: "service::pipelines::traces/in: {receivers: [otlp], processors: [batch], exporters: [forward]}\nconnectors::forward:\n" + traces + "receivers: [forward]",
		safe:  []string{"service::pipelines::traces/in: {receivers: [otlp], exporters: [forward]}\nconnectors::forward:\n" + traces + "receivers: [forward]"},
	},
	{check: "limiter_missing", instance: "metrics", fault: "service::pipelines::metrics: {receivers: [prometheus], exporters: [debug]}\nreceivers::prometheus::config::scrape_configs: [{kubernetes_sd_configs: [{role: pod}]}]"},
	{check: "limiter_missing", instance: "metrics", level: hazard.Upgrade, fault: "service::pipelines::metrics: {receivers: [prometheus], exporters: [debug]}\nreceivers::prometheus::config::scrape_configs: [{static_configs: [{targets: ['localhost:8888']}]}]"},
	{check: "limiter_missing", instance: "logs", level: hazard.Upgrade, fault: "service::pipelines::logs: {receivers: [heartbeat], exporters: [debug]}\nreceivers::heartbeat:"},
	{check: "limiter_not_first", instance: "traces", fault: traces + "processors: [batch, memory_limiter]"},
	{check: "limiter_not_first", instance: "traces", fault: traces + "processors: [resource, memory_limiter]", safe: []string{
		traces + "processors: [resource, memory_limiter]\nconnectors::forward:\n" + traces + "receivers: [forward]",
	}},
	{check: "limiter_mixed_units", instance: "memory_limiter", fault: limiter + ": {limit_percentage: 80}", safe: []string{limiter + ": {limit_percentage: 80, limit_mib: 0}"}},
	{check: "limiter_mixed_units", instance: "memory_limiter", fault: limiter + ": {limit_percentage: 80, limit_mib: 0, spike_limit_mib: 100}"},
	{check: "limiter_size", instance: "memory_limiter", fault: limiter + ": {limit_mib: 1024}", safe: []string{limiter + ": {limit_mib: 900}", limiter + ": {limit_mib: '${NO_SUCH}'}"}},
	{check: "limiter_size", instance: "memory_limiter", fault: limiter + ": {limit_mib: '${env:NO_SUCH:-200}'}", safe: []string{limiter + ": {limit_mib: 600}"}},
	{check: "limiter_size", instance: "memory_limiter", fault: limiter + ": {limit_mib: 0, limit_percentage: 100}"},

	{check: "no_admission", instance: "otlp", level: hazard.Upgrade, fault: grpc + ": {endpoint: '0.0.0.0:4317'}\nreceivers::otlp::protocols::http:", safe: []string{
		grpc + ": {endpoint: '[::1]:4317'}",
		grpc + ": {endpoint: 'localhost:${env:NO_SUCH}'}",
		grpc + ": {endpoint: otlp.sock, transport: unix}",
		grpc + ": {endpoint: '0.0.0.0:4317', enabled: false}",
		grpc + ": {endpoint: '0.0.0.0:4317', middlewares: [{id: admission}]}" + withDoor,
	}},
	{check: "no_admission", instance: "otlp/side", fault: "receivers::otlp/side: {protocols: {http: {endpoint: '${env:POD_IP}:4318'}}}\n" + traces + "receivers: [otlp/side]" + withDoor},

	{check: "process_scraper_uncapped", instance: "hostmetrics/all", fault: "receivers::hostmetrics/all: {scrapers: {process: }}" + withHost, safe: []string{
		"receivers::hostmetrics/all: {scrapers: {processes: }}" + withHost,
		"receivers::hostmetrics/all: {scrapers: {process: {include: {names: [postgres], match_type: strict}}}}" + withHost,
	}},
	{
		check: "process_scraper_uncapped", instance: "host_metrics/all",
		fault: "receivers::host_metrics/all: {scrapers: {process: {include: {names: ['^.*$']}}}}" + strings.ReplaceAll(withHost, "hostmetrics", "host_metrics"),
	},
	{check: "chained_filters", instance: "traces", level: hazard.Upgrade, fault: traces + "processors: [memory_limiter, filter/a, filter/b, filter/c]", safe: []string{
		traces + "processors: [memory_limiter, filter/a, resource, filter/b]",
	}},

	{check: "transform_unbounded_string", instance: "transform", fault: transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body], " where "))']`), safe: []string{
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, "log.body"], ""))']`),
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body["user"]], "")) where log.body != nil']`),
		transform("log", `['set(log.attributes["all"], Substring(Concat([log.severity_text, log.body], ""), 0, 80))']`),
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body], ""))', 'truncate_all(log.attributes, 80)']`),
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body], ""))', 'delete_key(log.attributes, "all")']`),
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body], ""))', 'keep_keys(log.attributes, ["user"])']`),
		transform("log", `['set(log.attributes["all"], Concat([log.severity_text, log.body], "")) where Len(log.body) < 80']`),
		transform("log", `[{context: log, conditions: ['Len(body) <= 80'], statements: ['set(attributes["all"], Concat([severity_text, body], ""))']}]`),
		transform("log", `[{context: log, conditions: ['flags == 1'], statements: ['set(attributes["all"], Concat([body], ""))', 'set(attributes["all"], "")']}]`),
		transform("log", `['set(log.body, Concat([log.severity_text, log.body], ""))', 'set(', '', ')))))']`),
	}},
	{
		check: "transform_unbounded_string", instance: "transform",
		fault: transform("trace", `[{context: span, statements: ['set(resource.attributes["seen"], Concat([resource.attributes["seen"], name], ","))']}]`),
		safe: []string{
			transform("trace", `['set(resource.attributes["seen"], Concat([resource.attributes["seen"], "x"], ","))']`),
			transform("trace", `['set(resource.attributes["seen"], Concat([resource.attributes["seen"], span.name], ",")) where Len(resource.attributes["seen"]) < 4096']`),
		},
	},
	{
		check: "transform_unbounded_string", instance: "transform",
		fault: transform("log", `['set(resource.attributes["s"], Concat([resource.attributes["s"], log.body], ",")) where resource.attributes["s"] != nil']`),
		safe: []string{
			transform("log", `[{conditions: ['Len(resource.attributes["s"]) < 80'], statements: ['set(resource.attributes["s"], Concat([resource.attributes["s"], log.body], ","))']}]`),
		},
	},
	{
		// The second statement makes the first run for each span.
		check: "transform_unbounded_string", instance: "transform",
		fault: transform("trace", `['set(resource.attributes["s"], Concat([resource.attributes["s"], "eu"], "-"))', 'set(span.attributes["a"], 1)']`),
		safe: []string{
			transform("trace", `[{statements: ['set(resource.attributes["s"], Concat([resource.attributes["s"], "eu"], "-"))']}, {statements: ['set(span.attributes["a"], 1)']}]`),
		},
	},
	{
		check: "transform_unbounded_string", instance: "transform",
		fault: transform("metric", `['set(datapoint.attributes["id"], Concat(["pid", resource.attributes["process.pid"]], "-"))']`),
		safe:  []string{transform("metric", `['set(resource.attributes["id"], Concat(["pid", resource.attributes["process.pid"]], "-"))']`)},
	},
	{check: "transform_unbounded_string", instance: "transform", fault: transform("trace", `['set(span.name, span.attributes["url.path"])']`) + toSpanMetrics},
	{check: "transform_unbounded_string", instance: "transform", fault: transform("metric", `['set(datapoint.attributes["id"], UUID())']`), safe: []string{
		transform("log", `['set(log.attributes["id"], UUID())']`),
		transform("metric", `['set(datapoint.attributes["hour"], Hour(Now()))']`),
		transform("metric", `['set(datapoint.attributes["pid"], resource.attributes["process.pid"])']`),
	}},
	{
		check: "transform_unbounded_string", instance: "transform",
		fault: transform("trace", `['set(span.name, Format("GET %s", [span.attributes["url.full"]]))']`) + toSpanMetrics,
		safe:  []string{transform("trace", `['set(span.name, Format("GET %s", [span.attributes["url.full"]]))']`)},
	},

	{check: "batch_in_profiles", instance: "profiles/a", fault: "service::pipelines::profiles/a: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [debug]}", safe: []string{
		"service::pipelines::profiles/a: {receivers: [otlp], processors: [memory_limiter], exporters: [debug]}",
	}},
	{check: "detailed_telemetry", instance: "service::telemetry", fault: "service::telemetry::metrics: {level: Detailed}", safe: []string{
		"service::telemetry::metrics: {level: normal}",
		"service::telemetry::metrics: {level: detailed, views: [{selector: {instrument_name: 'http.*'}}]}",
	}},
	{check: "detailed_telemetry", instance: "service::telemetry", level: hazard.Upgrade, fault: "service::telemetry::metrics: {level: detailed}\n" + traces + "receivers: [kafka]"},
	{check: "long_retries", instance: "otlp_http/vendor", fault: retry + ": {max_elapsed_time: 1h}\n" + queue + ": {enabled: false}", safe: []string{
		retry + ": {max_elapsed_time: 30m}\n" + queue + ": {enabled: false}",
		retry + ": {max_elapsed_time: 1h, enabled: false}\n" + queue + ": {enabled: false}",
		retry + ": {max_elapsed_time: 1h}",
	}},
	{check: "long_retries", instance: "kafka", fault: "exporters::kafka::retry_on_failure: {max_elapsed_time: 0}\n" + traces + "exporters: [kafka]", safe: []string{
		"exporters::kafka: {retry_on_failure: {max_elapsed_time: 0}, sending_queue: {sizer: bytes}}\n" + traces + "exporters: [kafka]",
		"exporters::kafka: {retry_on_failure: {max_elapsed_time: 0}, sending_queue: {sizer: '${env:NO_SUCH}'}}\n" + traces + "exporters: [kafka]",
		"exporters::kafka::retry_on_failure: {max_elapsed_time: 0, enabled: '${env:NO_SUCH}'}\n" + traces + "exporters: [kafka]",
		"receivers::otlp::retry_on_failure: {max_elapsed_time: 0}",
	}},
	{check: "pprof_exposed", instance: "pprof", fault: "extensions::pprof: {endpoint: ':1777'}" + withPprof, safe: []string{
		"extensions::pprof:" + withPprof,
		"extensions::pprof: {endpoint: '${env:POD_IP}:1777'}" + withPprof,
		"extensions::pprof: {endpoint: '0.0.0.0:1777'}",
	}},
	{check: "pprof_exposed", instance: "pprof", fault: "extensions::pprof: {endpoint: '[::]:${env:NO_SUCH}'}" + withPprof},

	{check: "extension_not_enabled", instance: "otlp_http/vendor", fault: queue + ": {storage: file_storage}\nextensions::file_storage:", safe: []string{
		queue + ": {storage: file_storage, enabled: false}",
		queue + ": {storage: null}",
		queue + ": {storage: file_storage}\nservice::extensions: ${env:NO_SUCH}",
		"exporters::otlp/unused: {auth: {authenticator: basicauth}}",
	}},
	{check: "extension_not_enabled", instance: "otlp", fault: grpc + ": {middlewares: [{id: admission}]}\nextensions::admission:"},
	{check: "extension_not_enabled", instance: "otlp", fault: grpc + ": {auth: {authenticator: oidc}}"},
	{check: "extension_not_enabled", instance: "k8s_cluster", fault: "receivers::k8s_cluster: {k8s_leader_elector: k8s_leader_elector}\nextensions::k8s_leader_elector:\n" + traces + "receivers: [k8s_cluster]"},
	{check: "extension_not_enabled", instance: "otlp_http/vendor", fault: "exporters::otlp_http/vendor::encoding: text_encoding\nextensions::text_encoding:", safe: []string{
		"exporters::otlp_http/vendor::encoding: json",
	}},
}

func TestEachHazardIsFoundAndItsSafeTwinsAreNot(t *testing.T) {
	require.Empty(t, findings(t, sound, "--memory-limit", "1Gi"))
	covered := map[string]bool{}
	for _, tc := range twins {
		covered[tc.check] = true
		t.Run(tc.check, func(t *testing.T) {
			found := findings(t, sound+tc.fault, "--memory-limit", "1Gi")
			require.Len(t, found, 1, tc.fault)
			f := found[0]
			assert.Equal(t, []string{tc.check, tc.instance, string(cmp.Or(tc.level, hazard.Hazard))}, []string{f.Check, f.Instance, string(f.Level)}, tc.fault)
			assert.Equal(t, strings.Count(sound, "\n")+1, f.Line, tc.fault)
			assert.NotEmpty(t, f.Reason)
			assert.NotEmpty(t, f.Fix.Text)
			for _, safe := range tc.safe {
				assert.Empty(t, findings(t, sound+safe, "--memory-limit", "1Gi"), safe)
			}
		})
	}
	assert.Len(t, covered, len(hazard.Checks()))
}

func TestASecondDefaultDoesNotUndoTheFirst(t *testing.T) {
	const unset = ` where log.attributes["all"] == nil`
	statements := `['set(log.attributes["all"], Concat([log.body], ""))` + unset + `', 'set(log.attributes["all"], "none")` + unset + `']`
	assert.Len(t, findings(t, sound+transform("log", statements), "--memory-limit", "1Gi"), 1)
}

// A copy of the group's condition for each statement would take 200 MiB here.
func TestStatementsShareTheConditionsOfTheirGroup(t *testing.T) {
	condition := `'log.body == "` + strings.Repeat("a", 1<<20) + `"'`
	allocated := func(statements int) int64 {
		group := "[{conditions: [" + condition + "], statements: [" + strings.Repeat(`'set(log.flags, 1) where true',`, statements) + "]}]"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.Empty(t, findings(t, sound+transform("log", group), "--memory-limit", "1Gi"))
		runtime.ReadMemStats(&after)
		return int64(after.TotalAlloc - before.TotalAlloc)
	}
	// The bound leaves room for the race detector, under which regexp allocates far more.
	assert.Less(t, allocated(201)-allocated(1), int64(128<<20))
}

func TestQueuesThatFitAloneAreSummedAndTheLargestAreNamed(t *testing.T) {
	found := findings(t, sound+"exporters::otlp/a: {sending_queue: {queue_size: 450}}\n"+traces+"exporters: [otlp_http/vendor, otlp/a]", "--memory-limit", "1Gi")
	require.Len(t, found, 1)
	assert.Equal(t, "otlp/a", found[0].Instance)
	assert.Contains(t, found[0].Reason, "about 900 MiB in full batches, and all exporters together 1100 MiB")
}

func TestAFixKeepsWhatTheFileSays(t *testing.T) {
	for fault, want := range map[string]string{
		"connectors::span_metrics/tenant: {aggregation_cardinality_limit: 100}" + withSpans:                         "aggregation_cardinality_limit: 100\n",
		traces + "processors: [batch, '${env:NO_SUCH:-resource}', memory_limiter]":                                  "[memory_limiter, batch, '${env:NO_SUCH:-resource}']",
		"extensions::pprof: {endpoint: '[::]:${env:NO_SUCH}'}" + withPprof:                                          "endpoint: localhost:${env:NO_SUCH}",
		grpc + ": {auth: {authenticator: oidc}}\nextensions::oidc:\nservice::extensions: [health_check]":            "[health_check, oidc]",
		"extensions::pprof: {endpoint: ':${env:NO_SUCH:-1777}'}" + withPprof:                                        "endpoint: localhost:${env:NO_SUCH:-1777}",
		"service::pipelines::profiles: {receivers: [otlp], processors: [memory_limiter, '${env:NO_SUCH:-batch}']}":  "processors: [memory_limiter]",
		queue + ": {queue_size: 5000, batch: }":                                                                     "batch:\n        sizer: items",
		"receivers::hostmetrics/all: {root_path: /host, collection_interval: 9s, scrapers: {process: }}" + withHost: "cappedprocess/all:\n    collection_interval: 9s\n    max_groups: 50\n    max_processes: 100\n    root_path: /host",
	} {
		found := findings(t, sound+fault, "--memory-limit", "1Gi")
		require.Len(t, found, 1, fault)
		assert.Contains(t, found[0].Fix.Config, want)
	}
}

func TestRemoteWriteIsNotToldOfAQueueThatItRefuses(t *testing.T) {
	found := findings(t, sound+"exporters::prometheusremotewrite::retry_on_failure: {max_elapsed_time: 2h}"+withRemote)
	require.Len(t, found, 1)
	assert.Contains(t, found[0].Fix.Text, "`wal`")
	assert.NotContains(t, found[0].Fix.Text, "sending_queue")
}
