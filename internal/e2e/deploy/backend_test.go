// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/prometheus/prometheus/prompb"
	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// busyBackend is a remote write backend that refuses its first requests, and then takes all.
type busyBackend struct {
	url string

	mu       sync.Mutex
	refusals []int          // The statuses of the next requests.
	stored   map[int64]bool // The samples' timestamps, in milliseconds.
}

func newBusyBackend(t *testing.T) *busyBackend {
	b := &busyBackend{
		refusals: []int{http.StatusTooManyRequests, http.StatusServiceUnavailable, http.StatusInternalServerError, http.StatusTooManyRequests},
		stored:   map[int64]bool{},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, err := readWriteRequest(r.Body)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return // The end of the test has killed a collector in the middle of a request.
		}
		if assert.NoError(t, err) {
			w.WriteHeader(b.store(request))
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func readWriteRequest(body io.Reader) (*prompb.WriteRequest, error) {
	compressed, err := io.ReadAll(body)
	if err != nil {
		return nil, err
	}
	encoded, err := snappy.Decode(nil, compressed)
	if err != nil {
		return nil, err
	}
	request := &prompb.WriteRequest{}
	return request, request.Unmarshal(encoded)
}

func (b *busyBackend) store(request *prompb.WriteRequest) (status int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.refusals) > 0 {
		status = b.refusals[0]
		b.refusals = b.refusals[1:]
		return status
	}
	for _, series := range request.Timeseries {
		for _, sample := range series.Samples {
			b.stored[sample.Timestamp] = true
		}
	}
	return http.StatusNoContent
}

func (b *busyBackend) timestamps() []int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.stored))
}

// assertHasEveryScrape compares the backend with a sink that the agent wrote to directly.
func (b *busyBackend) assertHasEveryScrape(t *testing.T, sink *rig.Sink) {
	rig.Until(t, "the backend to take a write", func() bool { return len(b.timestamps()) > 0 })
	var scrapes []int64
	for range 6 {
		for _, m := range sink.Metrics.Next(t).ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
			if m.Type() == pmetric.MetricTypeSum {
				scrapes = append(scrapes, m.Sum().DataPoints().At(0).Timestamp().AsTime().UnixMilli())
			}
		}
	}
	rig.Until(t, "the backend to catch up", func() bool { return slices.Max(b.timestamps()) >= slices.Max(scrapes) })
	assert.Subset(t, b.timestamps(), scrapes)
}

// featureGates returns the flags of a command line that turn feature gates on.
func featureGates(commandLine string) []string {
	return rig.Captures(`(--feature-gates=[\w.,+]+)`, commandLine)
}

func TestAgentLosesNoScrapeToABusyBackend(t *testing.T) {
	for name, commandLine := range map[string]string{
		"by hand": only(t, "agent.yaml", `# +GOMEMLIMIT=((?:.*\\\n)*.*)`),
		"systemd": only(t, unitFile, `ExecStart=(.*)`),
		"docker":  only(t, "docker/Dockerfile", `CMD (.*)`),
	} {
		t.Run(name, func(t *testing.T) {
			backend := newBusyBackend(t)
			sink := rig.NewSink(t)
			rig.Setup{
				Config: rig.Example(t, "agent.yaml"),
				Args:   featureGates(commandLine),
				Env:    []string{"REMOTE_WRITE_URL=" + backend.url},
				Overlay: fmt.Sprintf(`
receivers: {cappedprocess: {collection_interval: 250ms, initial_delay: 0s}}
processors: {batch: {timeout: 10ms}}
exporters: {otlp_http: {endpoint: %q, sending_queue: {enabled: false}}}
service: {pipelines: {metrics: {exporters: [prometheus_remote_write, otlp_http]}}}
`, sink.URL),
			}.Start(t)
			backend.assertHasEveryScrape(t, sink)
		})
	}
}

func TestGatewayLosesNoScrapeToABusyBackend(t *testing.T) {
	m := readManifests(t)
	backend := newBusyBackend(t)
	sink := rig.NewSink(t)
	endpoint := rig.Endpoint(t)

	gateway := m.gateway(t)
	rig.Setup{
		Config: gateway.text,
		Args:   gateway.flags,
		Env:    []string{"POD_IP=127.0.0.1", "REMOTE_WRITE_URL=" + backend.url},
		Overlay: fmt.Sprintf(`
receivers: {otlp: {protocols: {grpc: {endpoint: %q}}}}
service: {extensions: [admission]}
`, endpoint),
	}.Start(t)
	rig.Setup{
		Config: m.agent(t).text,
		Env:    []string{"POD_IP=127.0.0.1", "NODE_NAME=node-a"},
		Overlay: fmt.Sprintf(`
receivers: {cappedprocess: {root_path: /, collection_interval: 250ms, initial_delay: 0s}}
processors: {ringclassifier: {state: {path: rings.db}}}
exporters:
  otlp_grpc: {endpoint: %q, retry_on_failure: {initial_interval: 100ms}}
  otlp_http: {endpoint: %q, sending_queue: {enabled: false}}
service:
  extensions: []
  pipelines: {metrics: {exporters: [otlp_grpc, otlp_http]}}
`, endpoint, sink.URL),
	}.Start(t)
	backend.assertHasEveryScrape(t, sink)
}
