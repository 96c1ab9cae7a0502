// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// editable adds a config file that the test can change before a reload.
func editable(t *testing.T, setup rig.Setup, text string) (_ rig.Setup, edit func(string)) {
	path := rig.WriteFile(t, "editable.yaml", text)
	setup.Args = append(setup.Args, "--config", path)
	return setup, func(text string) { require.NoError(t, os.WriteFile(path, []byte(text), 0o600)) }
}

// awaitLoads waits until the newest run has stored that many loads of a config.
func awaitLoads(t *testing.T, dir string, n int) (config *profilestore.Config) {
	t.Helper()
	store := openStore(t, dir)
	rig.Until(t, "the config", func() bool {
		runs := runsIn(t, dir)
		if len(runs) == 0 {
			return false
		}
		var err error
		config, err = store.Config(runs[0].ID)
		require.NoError(t, err)
		return config != nil && len(config.Loads) == n
	})
	return config
}

func awaitMetrics(t *testing.T, dir string, done func(*profilestore.Metrics) bool) (metrics *profilestore.Metrics) {
	t.Helper()
	store := openStore(t, dir)
	rig.Until(t, "the collector's own figures", func() bool {
		runs := runsIn(t, dir)
		if len(runs) == 0 {
			return false
		}
		var err error
		metrics, err = store.Metrics(runs[0].ID)
		require.NoError(t, err)
		return done(metrics)
	})
	return metrics
}

// changesOf leaves out the telemetry's port, which the rig picks anew for each start.
func changesOf(load profilestore.Load) (lines []string) {
	for _, c := range load.Changes {
		if !strings.HasSuffix(c.Key, "prometheus::port") {
			lines = append(lines, fmt.Sprintf("%s %s>%s", c.Key, c.Old.Value, c.New.Value))
		}
	}
	return lines
}

func TestAChangeIsRecordedAgainstTheConfigOrTheRunBefore(t *testing.T) {
	dir := t.TempDir()
	gateway := func(dimensions, url string, queue int) string {
		return fmt.Sprintf(`
connectors: {span_metrics/a: {dimensions: [%s]}}
exporters: {otlp_http/vendor: {endpoint: %q, sending_queue: {sizer: items, queue_size: %d}}}
service:
  pipelines:
    traces: {exporters: [span_metrics/a, otlp_http/vendor]}
    metrics: {receivers: [span_metrics/a], exporters: [nop]}
`, dimensions, url, queue)
	}
	url := rig.NewSink(t).URL
	setup, edit := editable(t, profiled(t, dir, ""), gateway("", url, 5000))
	c := setup.Start(t)
	config := awaitLoads(t, dir, 1)
	assert.Equal(t, "items", config.Get("exporters::otlp_http/vendor::sending_queue::sizer").Value)
	assert.Equal(t, "10", config.Get("exporters::otlp_http/vendor::sending_queue::num_consumers").Value, "a default")
	assert.Equal(t, []string{"span_metrics/a", "otlp_http/vendor"}, config.Pipelines()[1].Exporters)
	assert.Regexp(t, `^v0\.\d+`, config.Modules["go.opentelemetry.io/collector/exporter/otlphttpexporter"])

	edit(gateway("{name: user.id}", url, 5000))
	c.Reload()
	assert.Equal(t, []string{"connectors::span_metrics/a::dimensions::0::name >user.id"}, changesOf(awaitLoads(t, dir, 2).Loads[1]))
	first := awaitSnapshot(t, dir, c, profilestore.TriggerReload, profilestore.Heap)
	c.Kill()

	edit(gateway("{name: user.id}", url+"/other", 9000))
	setup.Start(t)
	start := awaitLoads(t, dir, 1).Loads[0]
	assert.Equal(t, first.ID, start.Against)
	assert.Equal(t, []string{"exporters::otlp_http/vendor::endpoint >", "exporters::otlp_http/vendor::sending_queue::queue_size 5000>9000"}, changesOf(start))
}

func gunzipped(t *testing.T, data []byte) []byte {
	zipped, err := gzip.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	plain, err := io.ReadAll(zipped)
	require.NoError(t, err)
	return plain
}

// everyByte returns the names and contents of the files below dir, with the profiles unpacked.
func everyByte(t *testing.T, dir string) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.HasSuffix(path, ".gz") {
			data = gunzipped(t, data)
		}
		fmt.Fprintf(&all, "%s\n%s\n", entry.Name(), data)
		return err
	}))
	return all.String()
}

func TestNoPlantedSecretIsInAnyStoredByte(t *testing.T) {
	dir, server, otlp := t.TempDir(), rig.Endpoint(t), rig.Endpoint(t)
	// The backend answers 404, so the exporter's failures are counted under its address and path.
	backend := strings.TrimPrefix(rig.NewSink(t).URL, "http://")
	planted := func(version int) string {
		return strings.NewReplacer("BACKEND", backend, "SECRET", fmt.Sprint("xq7secret", version), "NUMBER", fmt.Sprint("90817263544", version)).Replace(`
exporters:
  otlp_http/vendor:
    endpoint: http://SECRETuser:SECRETpassword@BACKEND/SECRETpath?key=SECRETquery
    headers: {authorization: SECRETheader, SECRETname: x, from_env: "${env:TEXT}"}
    write_buffer_size: 1024
  prometheus_remote_write:
    endpoint: "http://BACKEND/${env:TEXT}"
    external_labels: {SECRETlabel: SECRETvalue}
    max_batch_size_bytes: ${env:PIN}
  otlp_http/whole: ${env:WHOLE}
processors:
  filter: {trace_conditions: ['span.attributes["token"] == "SECRETcondition"', 'span.attributes["pin"] == NUMBER']}
  resource:
    attributes:
      - {key: SECRETkey, value: NUMBER, action: upsert}
      - {key: a, value: "${env:PIN}", action: upsert}
      - {key: b, value: [SECRETitem, NUMBER, {SECRETnested: NUMBER, size: NUMBER}], action: upsert}
      - {key: c, value: "${env:UNSET:-SECRETdefault}", action: upsert}
connectors:
  span_metrics: {namespace: SECRETnamespace, dimensions: [{name: "${env:TEXT}", default: SECRETdimension}]}
service:
  telemetry:
    resource: {attributes: [{name: SECRETattribute, value: SECRETresource}]}
    logs: {initial_fields: {SECRETfield: NUMBER}}
  pipelines: {traces: {processors: [filter, resource], exporters: [otlp_http/vendor]}}
`)
	}
	settings := fmt.Sprintf("interval: 200ms, cpu: {interval: 200ms, duration: 100ms}, http: {endpoint: %q}", server)
	setup, edit := editable(t, rig.Setup{Config: config(otlp, profiler(dir, settings), "selfprofiler"), Env: []string{
		"TEXT=xq7secretenv", "PIN=908172635449", "UNUSED=xq7secretunused",
		"WHOLE={endpoint: 'http://" + backend + "/xq7secretwhole', headers: {xq7secretinside: x}, retry_on_failure: {multiplier: 908172635448}}",
	}}, planted(1))

	var c *rig.Collector
	for run := range 2 {
		c = setup.Start(t)
		awaitLoads(t, dir, 1)
		edit(planted(2 + 2*run))
		c.Reload()
		require.Contains(t, changesOf(awaitLoads(t, dir, 2).Loads[1]), "exporters::otlp_http/vendor::endpoint >")
		require.NoError(t, rig.SendTraces(otlp, spans(0, 10)))
		awaitMetrics(t, dir, func(m *profilestore.Metrics) bool { return len(m.Select(profilestore.ExporterSendFailed)) > 0 })
		awaitSnapshot(t, dir, c, profilestore.TriggerInterval, profilestore.CPU)
		if run == 0 {
			c.Kill()
			edit(planted(3))
		}
	}
	response, err := http.Get("http://" + server + "/bundle.tar.gz")
	require.NoError(t, err)
	defer response.Body.Close()
	unpacked := t.TempDir()
	tar := exec.Command("tar", "-xzC", unpacked)
	tar.Stdin = response.Body
	rig.Output(t, tar)
	c.Stop()

	stored, bundled := everyByte(t, dir), everyByte(t, unpacked)
	for _, all := range []string{stored, bundled} {
		require.Contains(t, all, "exporters::otlp_http/whole::retry_on_failure::multiplier")
		require.Contains(t, all, "exporter_send_failed")
		require.Contains(t, all, profilestore.LabelID, "the profiles must have been unpacked")
		for _, secret := range []string{"xq7secret", "90817263544", backend} {
			if at := strings.Index(all, secret); at >= 0 {
				assert.Fail(t, "a secret is stored", "%q", all[max(at-150, 0):at+len(secret)])
			}
		}
	}
	assert.Positive(t, strings.Count(stored, `"salt"`))
	assert.Zero(t, strings.Count(bundled, `"salt"`), "a bundle must hold no fingerprints")
}

func TestFiguresAndLabelsNameTheExporterWhoseBackendIsDown(t *testing.T) {
	dir, otlp, backend := t.TempDir(), rig.Endpoint(t), rig.NewSink(t)
	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer down.Close()
	rig.Setup{Args: []string{"--feature-gates=service.profilesSupport"}, Config: fmt.Sprintf(`
extensions: {%s}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}, selfprofiler: {directory: %q, poll_interval: 100ms}}
exporters: {otlp_http/up: {endpoint: %q}, otlp_http/vendor: {endpoint: %q, sending_queue: {queue_size: 500}}}
service:
  extensions: [selfprofiler]
  pipelines:
    traces: {receivers: [otlp], exporters: [otlp_http/up, otlp_http/vendor]}
    profiles: {receivers: [selfprofiler], exporters: [otlp_http/up]}
`, profiler(dir, "interval: 200ms, cpu: {interval: 300ms, duration: 300ms}"), otlp, dir, backend.URL, down.URL)}.Start(t)
	for range 30 {
		require.NoError(t, rig.SendTraces(otlp, spans(0, 10)))
	}

	last := func(m *profilestore.Metrics, metric profilestore.Metric, instance string) int64 {
		for _, s := range m.Select(metric) {
			if s.Instance == instance && s.Signal == "traces" {
				return s.Last().Value
			}
		}
		return -1
	}
	metrics := awaitMetrics(t, dir, func(m *profilestore.Metrics) bool {
		return last(m, profilestore.ExporterSent, "otlp_http/up") == 300 && last(m, profilestore.ReceiverAccepted, "otlp") == 300 &&
			last(m, profilestore.QueueSize, "otlp_http/vendor") == 30
	})
	assert.Equal(t, int64(500), last(metrics, profilestore.QueueCapacity, "otlp_http/vendor"))

	store := openStore(t, dir)
	// under sums the last profile of a kind by instance, for the stacks that have the function.
	under := func(kind profilestore.Kind, function string) map[string]int64 {
		sums := map[string]int64{}
		snapshots := onlyRun(t, dir).With(kind)
		if len(snapshots) == 0 {
			return sums
		}
		file, _ := snapshots[len(snapshots)-1].Profile(kind)
		for _, sample := range storetest.ReadProfile(t, store, file.Path).Sample {
			for _, location := range sample.Location {
				if len(location.Line) > 0 && strings.Contains(location.Line[len(location.Line)-1].Function.Name, function) {
					sums[fmt.Sprint(sample.Label[profilestore.LabelKind], sample.Label[profilestore.LabelID])] += sample.Value[0]
					break
				}
			}
		}
		return sums
	}
	rig.Until(t, "ten goroutines that retry", func() bool {
		return under(profilestore.Goroutine, "(*retrySender).Send")["[exporter] [otlp_http/vendor]"] == 10
	})
	assert.Equal(t, map[string]int64{"[] []": 1}, under(profilestore.Goroutine, "otelcol.(*Collector).Run"))
	assert.Equal(t, map[string]int64{"[] []": 1}, under(profilestore.Goroutine, "(*profiler).readMetrics"))
	rig.Until(t, "the receiver in a CPU profile", func() bool {
		_ = rig.SendTraces(otlp, spans(0, 2000)) // It is refused once the queue is full, but decoded first.
		backend.Traces.Drain()
		return under(profilestore.CPU, "otlpreceiver.handleTraces")["[receiver] [otlp]"] > 0
	})

	rig.Until(t, "the label at the backend", func() bool {
		for _, batch := range backend.Profiles.Drain() {
			texts := batch.Dictionary().StringTable().AsRaw()
			for _, attribute := range batch.Dictionary().AttributeTable().All() {
				if int(attribute.KeyStrindex()) == slices.Index(texts, profilestore.LabelID) && attribute.Value().AsString() == "otlp_http/vendor" {
					return true
				}
			}
		}
		return false
	})
}

func TestRefusalsAndAProcessorsTimeAreRead(t *testing.T) {
	dir, otlp := t.TempDir(), rig.Endpoint(t)
	rig.Setup{Config: config(otlp, profiler(dir, "interval: 200ms")+", admission: {}", "selfprofiler, admission"), Overlay: `
processors:
  filter/scrub: {trace_conditions: ['span.name == "x"']}
  memory_limiter/tight: {check_interval: 10ms, limit_mib: 2, spike_limit_mib: 1}
service:
  telemetry: {metrics: {level: detailed}}
  pipelines: {traces: {processors: [filter/scrub, memory_limiter/tight]}}
`}.Start(t)
	rig.Until(t, "a refusal", func() bool { return rig.SendTraces(otlp, spans(0, 10)) != nil })
	metrics := awaitMetrics(t, dir, func(m *profilestore.Metrics) bool {
		refused := m.Select(profilestore.ReceiverRefused)
		// One reading may have caught only some of the request's figures.
		timed := slices.ContainsFunc(m.Select(profilestore.ProcessorTime), func(s profilestore.Series) bool { return s.Instance == "filter/scrub" })
		return timed && len(refused) == 1 && refused[0].Last().Value == 10 && len(m.Select(profilestore.LimiterRefused)) == 1
	})
	limiter := metrics.Select(profilestore.LimiterRefused)[0]
	assert.Equal(t, "memory_limiter/tight", limiter.Instance)
	assert.Equal(t, int64(10), limiter.Increase(time.Time{}))
	assert.Positive(t, metrics.Select(profilestore.AdmissionBudget)[0].Last().Value)
}

func TestWhatIsNotRecordedHasAReason(t *testing.T) {
	dir := t.TempDir()
	// The level none comes second, as the rig needs the collector's metrics to tell when it may send a signal.
	setup, edit := editable(t, profiled(t, dir, "record: {config: false, labels: false}"), "extensions: {selfprofiler: {record: {metrics: false}}}")
	c := setup.Start(t)
	awaitMetrics(t, dir, func(m *profilestore.Metrics) bool { return m.Gap == profilestore.MetricsTurnedOff })
	awaitLoads(t, dir, 1)
	edit("service: {telemetry: {metrics: {level: none}}}")
	c.Reload()
	assert.Empty(t, awaitMetrics(t, dir, func(m *profilestore.Metrics) bool { return m.Gap == profilestore.MetricsLevelNone }).Series)
	assert.Nil(t, awaitLoads(t, dir, 2).Settings)
	c.Stop()
	assert.Zero(t, strings.Count(everyByte(t, dir), profilestore.LabelID))
}
