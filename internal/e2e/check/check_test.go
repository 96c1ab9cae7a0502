// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package check

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

type finding struct {
	Check, Level string
	Fix          struct {
		Config  string
		Example bool
	}
}

// run returns the standard output and the exit status of the built CLI.
func run(t *testing.T, args ...string) (string, int) {
	t.Helper()
	cmd := exec.Command(rig.Binary(t, "bulkhead"), args...)
	out, err := cmd.Output()
	require.NotNil(t, cmd.ProcessState, err)
	return string(out), cmd.ProcessState.ExitCode()
}

func check(t *testing.T, config string, args ...string) []finding {
	t.Helper()
	out, status := run(t, append([]string{"check", "--json", rig.WriteFile(t, "config.yaml", config)}, args...)...)
	require.Less(t, status, 2, config)
	var report struct{ Findings []finding }
	require.NoError(t, json.Unmarshal([]byte(out), &report))
	return report.Findings
}

// merge puts an overlay over a config as the collector does with a second --config.
func merge(t *testing.T, config, overlay string) string {
	t.Helper()
	merged := confmap.New()
	for _, text := range []string{config, overlay} {
		var values map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(text), &values))
		require.NoError(t, merged.Merge(confmap.NewFromStringMap(values)))
	}
	text, err := yaml.Marshal(merged.ToStringMap())
	require.NoError(t, err)
	return string(text)
}

// sound is only ever validated, so nothing listens on the addresses that the faults give it.
const sound = `
receivers:
  otlp: {protocols: {grpc: {endpoint: "localhost:4317"}}}
processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 80}
  batch: {}
exporters:
  nop: {}
  otlp_http/vendor: {endpoint: "http://localhost:1", sending_queue: {queue_size: 10}}
service:
  pipelines:
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [otlp_http/vendor]}
`

// remoteWrite takes further keys of the exporter.
func remoteWrite(keys string) string {
	return `
exporters::prometheus_remote_write: {http: {endpoint: "http://localhost:1"}, ` + keys + `}
service::pipelines::metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [prometheus_remote_write]}`
}

func TestEachFixPassesValidateAndEndsItsFinding(t *testing.T) {
	for _, tc := range []struct{ check, fault string }{
		{"span_metrics_unbounded", `
connectors::spanmetrics/tenant: {}
service::pipelines::traces::exporters: [spanmetrics/tenant]
service::pipelines::metrics: {receivers: [spanmetrics/tenant], exporters: [nop]}`},
		{"queue_over_limit", "exporters::otlp_http/vendor::sending_queue: {queue_size: 1000}"},
		{"queue_over_limit", "exporters::otlp_http/vendor::sending_queue: {queue_size: 1000, batch: {min_size: 100}}"},
		{"queue_over_limit", "exporters::otlp_http/vendor::sending_queue: {queue_size: 1000000000, sizer: bytes, batch: {min_size: 8000000}}"},
		{"queue_over_limit", remoteWrite("")},
		{"queue_over_limit", remoteWrite("wal: {directory: wal}")},
		{"limiter_missing", "service::pipelines::traces::processors: [batch]"},
		{"limiter_missing", "processors: null\nservice::pipelines::traces::processors: []"},
		{"limiter_not_first", "service::pipelines::traces::processors: [batch, memory_limiter]"},
		{"limiter_mixed_units", "processors::memory_limiter: {limit_mib: 400, spike_limit_percentage: 20}"},
		{"limiter_size", "processors::memory_limiter: {limit_mib: 4000, spike_limit_mib: 800, limit_percentage: 0}"},
		{"limiter_size", "processors::memory_limiter: {limit_percentage: 20}"},
		{"no_admission", `receivers::otlp::protocols: {grpc: {endpoint: "0.0.0.0:4317"}, http: null}`},
		{"batch_in_profiles", "service::pipelines::profiles: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [nop]}"},
		{"detailed_telemetry", "service::telemetry::metrics::level: detailed"},
		{"long_retries", "exporters::otlp_http/vendor: {sending_queue: {enabled: false}, retry_on_failure: {max_elapsed_time: 6h}}"},
		{"long_retries", "exporters::otlp_http/vendor: {sending_queue: {enabled: false}, retry_on_failure: {max_elapsed_time: 0s, initial_interval: 6m, max_interval: 10m}}"},
		{"pprof_exposed", "extensions::pprof: {endpoint: ':1777'}\nservice::extensions: [pprof]"},
		{"extension_not_enabled", "extensions::admission: {}\nreceivers::otlp::protocols::grpc::middlewares: [{id: admission}]"},
	} {
		t.Run(tc.check, func(t *testing.T) {
			config := merge(t, sound, tc.fault)
			setup := rig.Setup{Config: config, Args: []string{"--feature-gates=service.profilesSupport"}}
			out, err := setup.Validate(t)
			require.Equal(t, tc.check == "batch_in_profiles", err != nil, "validate lets each other fault pass: %s", out)

			found := check(t, config, "--memory-limit", "512MiB")
			require.Len(t, found, 1)
			require.Equal(t, tc.check, found[0].Check)
			require.False(t, found[0].Fix.Example)
			setup.Overlay = found[0].Fix.Config
			out, err = setup.Validate(t)
			require.NoError(t, err, "%s\n%s", setup.Overlay, out)
			assert.Empty(t, check(t, merge(t, config, setup.Overlay), "--memory-limit", "512MiB"))
		})
	}
}

func TestTheReceiverInPlaceOfTheProcessScraperPassesValidate(t *testing.T) {
	found := check(t, merge(t, sound, `
receivers::host_metrics/node: {collection_interval: 30s, root_path: /, scrapers: {process: null}}
service::pipelines::metrics: {receivers: [host_metrics/node], processors: [memory_limiter], exporters: [nop]}`))
	require.Len(t, found, 1)
	config := merge(t, sound, "service::pipelines::metrics: {receivers: [cappedprocess/node], exporters: [nop]}")
	out, err := rig.Setup{Config: config, Overlay: found[0].Fix.Config}.Validate(t)
	require.NoError(t, err, out)
}

func TestMigrateEndsTheFindingOnChainedFilters(t *testing.T) {
	config := merge(t, sound, `
processors::filter/a: {trace_conditions: ['span.name == "a"']}
processors::filter/b: {trace_conditions: ['span.name == "b"']}
service::pipelines::traces::processors: [memory_limiter, filter/a, filter/b]`)
	require.Len(t, check(t, config), 1)
	migrated, _ := run(t, "filter", "migrate", rig.WriteFile(t, "config.yaml", config))
	assert.Empty(t, check(t, migrated))
	out, err := rig.Setup{Config: migrated}.Validate(t)
	require.NoError(t, err, out)
}

func serving(endpoint string) string {
	return fmt.Sprintf(`
extensions: {admission: {}}
receivers: {otlp: {protocols: {http: {endpoint: %q, middlewares: [{id: admission}]}}}}
exporters: {nop: {}}
service:
  extensions: [admission]
  pipelines: {traces: {receivers: [otlp], exporters: [nop]}}
`, endpoint)
}

func TestAnExtensionThatIsNotEnabledPassesValidateAndEndsAStartOrAReload(t *testing.T) {
	good := serving(rig.Endpoint(t))
	bad := merge(t, good, "service::extensions: []")
	out, err := rig.Setup{Config: bad}.Validate(t)
	require.NoError(t, err, out)

	started := rig.Setup{Config: bad}.Launch(t)
	require.Error(t, started.Wait())
	assert.Contains(t, started.Log(), "middleware not found")

	found := check(t, bad)
	require.Len(t, found, 1)
	require.Equal(t, "extension_not_enabled", found[0].Check)
	overlay := rig.WriteFile(t, "overlay.yaml", found[0].Fix.Config)
	mended := rig.Setup{Config: bad, Args: []string{"--config", overlay}}.Start(t)
	mended.Reload()

	require.NoError(t, os.WriteFile(overlay, []byte("{}"), 0o644))
	mended.Signal(syscall.SIGHUP)
	require.Error(t, mended.Wait())
	assert.Contains(t, mended.Log(), "middleware not found")
}

func TestOnlyDetailedTelemetryGrowsWithWhatClientsSend(t *testing.T) {
	growth := func(level string) int {
		endpoint := rig.Endpoint(t)
		c := rig.Setup{Config: serving(endpoint), Overlay: "service::telemetry::metrics::level: " + level}.Start(t)
		for i := range 20 {
			request, err := http.NewRequest(http.MethodPost, "http://"+endpoint+"/v1/traces", strings.NewReader("{}"))
			require.NoError(t, err)
			request.Header.Set("Content-Type", "application/json")
			request.Host = fmt.Sprintf("name-%d.test", i)
			response, err := http.DefaultClient.Do(request)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
		}
		return strings.Count(fmt.Sprint(c.Telemetry()), "name-")
	}
	assert.Greater(t, growth("detailed"), 20)
	assert.Zero(t, growth("basic"))
}

func TestTheExitStatusTellsFindingsFromBadInput(t *testing.T) {
	file := func(fault string) string { return rig.WriteFile(t, "config.yaml", merge(t, sound, fault)) }
	for _, tc := range []struct {
		status int
		args   []string
	}{
		{0, []string{"check", file("receivers::otlp::protocols::grpc::endpoint: 0.0.0.0:4317")}},
		{1, []string{"check", file("service::telemetry::metrics::level: detailed")}},
		{2, []string{"check", filepath.Join(t.TempDir(), "missing.yaml")}},
		{2, []string{"check", file(""), "--no-such-flag"}},
		{2, []string{"check"}},
		{1, []string{"filter", "migrate", filepath.Join(t.TempDir(), "missing.yaml")}},
	} {
		_, status := run(t, tc.args...)
		assert.Equal(t, tc.status, status, tc.args)
	}
}

func TestTheExamplesHaveNoHazard(t *testing.T) {
	holdsConfig := regexp.MustCompile(`(?m)^\s*(pipelines|mode):`)
	sizedFor := regexp.MustCompile(`sized for a (\d+ [MG]iB) limit`)
	checked := 0
	require.NoError(t, filepath.WalkDir(filepath.Join(rig.Root(t), "examples"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil || !holdsConfig.Match(text) {
			return err
		}
		args := []string{"check", path}
		if m := sizedFor.FindSubmatch(text); m != nil {
			args = append(args, "--memory-limit", string(m[1]))
		}
		out, status := run(t, args...)
		assert.Zero(t, status, "%s\n%s", path, out)
		checked++
		return nil
	}))
	assert.GreaterOrEqual(t, checked, 8)

	out, status := run(t, "check", filepath.Join(rig.Root(t), "cmd", "otelcol-bulkhead", "builder-config.yaml"))
	assert.Zero(t, status, out)
}
