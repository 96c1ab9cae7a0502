// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package admission

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// Stock gateways die of 200 such clients over HTTP, and of 50 over gRPC.
func TestGatewaySurvivesAStorm(t *testing.T) {
	const senders = 200
	for _, tr := range []transport{{"http", "zstd"}, grpcGzip, {"grpc", ""}} {
		t.Run(tr.String(), func(t *testing.T) {
			g := startGateway(t, withAdmission, "{}")
			delivered := g.storm(senders, newRequest(t, tr, ordinarySpans(largeBatch)), rig.Patience)
			require.True(t, g.Running(), "the gateway was killed")
			assert.Equal(t, senders, delivered)
			assert.GreaterOrEqual(t, g.metric("receiver_accepted_spans"), senders*largeBatch)
			assert.Positive(t, g.metric("admission_waits"))
			rig.Until(t, "the budget to be free", func() bool { return g.metric("admission_in_flight") == 0 })
		})
	}
}

func TestRealExportersRetryWhatIsRefused(t *testing.T) {
	g := startGateway(t, withAdmission, "extensions: {admission: {max_wait: 10ms, memory: {assumed_limit_mib: 256}}}")
	e := g.exportFromCollector(t, 2, 10)
	assert.Equal(t, e.total, e.sent)
	assert.GreaterOrEqual(t, g.metric("receiver_accepted_spans"), e.total)
	assert.Positive(t, g.metric("admission_refused"))
}

func TestDoorClosesBehindADeadBackendAndOpensAgain(t *testing.T) {
	b := newBackend(t)
	profiles := t.TempDir()
	g := startGateway(t, withAdmission, strings.Replace(b.overlay(), "service: {", fmt.Sprintf(
		"extensions: {selfprofiler: {directory: %q}}\nservice: {extensions: [selfprofiler, admission], ", profiles), 1))
	l := g.startLoad(10, "", newRequest(t, httpGzip, ordinarySpans(largeBatch)))
	defer l.stop()

	g.WaitLog("Refusing all requests")
	// The door may open once more as the last requests end, until the queue has taken that room too.
	rig.Until(t, "the door to be closed", func() bool { return g.metric("admission_closed") == 1 })
	t.Run("status", func(t *testing.T) {
		rig.Until(t, "a snapshot of the refusal", func() bool {
			found, err := filepath.Glob(filepath.Join(profiles, "*", "*-admission*"))
			require.NoError(t, err)
			return len(found) > 0
		})
	})

	queued := l.accepted.Load()
	b.up.Store(true)
	g.WaitLog("Admitting requests again")
	rig.Until(t, "intake to resume", func() bool { return l.accepted.Load() > queued })
	l.stop()
	b.await(t, l.accepted.Load()*largeBatch)
}

func TestReloadInAStormLosesNothing(t *testing.T) {
	const senders = 100
	g := startGateway(t, withAdmission, "{}")
	r := newRequest(t, grpcGzip, ordinarySpans(largeBatch))
	delivered := make(chan int, 1)
	go func() { delivered <- g.storm(senders, r, rig.Patience) }()
	rig.Until(t, "a line", func() bool { return g.metric("admission_waits") > 0 })
	g.Reload()
	assert.Equal(t, senders, <-delivered)
	g.Stop()
}

func TestRaisedMessageLimitIsFoundInTheConfig(t *testing.T) {
	g := startGateway(t, withAdmission, "receivers: {otlp: {protocols: {grpc: {max_recv_msg_size_mib: 64}}}}")
	assert.Contains(t, g.Log(), `"max_recv_msg_size_mib": 64`)

	const senders = 30
	assert.Equal(t, senders, g.storm(senders, newRequest(t, grpcGzip, ordinarySpans(5*largeBatch)), rig.Patience))
	assert.True(t, g.Running(), "the gateway was killed")
}

func TestGatewayExampleKeepsWhatItAcknowledged(t *testing.T) {
	b := newBackend(t)
	g := &gateway{ctx: t.Context(), http: rig.Endpoint(t)}
	g.Collector = rig.Setup{
		Config: rig.Example(t, "gateway.yaml"),
		Env:    []string{"GOMEMLIMIT=680MiB", "MEMORY_LIMIT_MIB=1024", "BACKEND_URL=" + b.url},
		Overlay: fmt.Sprintf(`
receivers: {otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}}
exporters: {otlp_http: {retry_on_failure: {initial_interval: 200ms, max_interval: 1s}}}
`, rig.Endpoint(t), g.http),
	}.Start(t)

	const senders = 30
	r := newRequest(t, httpGzip, ordinarySpans(largeBatch))
	delivered := make(chan int, 1)
	go func() { delivered <- g.storm(senders, r, rig.Patience) }()
	rig.Until(t, "the queue to be full", func() bool { return g.metric("exporter_enqueue_failed_spans") > 0 })
	b.up.Store(true)
	assert.Equal(t, senders, <-delivered)
	b.await(t, senders*largeBatch)
	assert.Zero(t, g.metric("admission_refused", "reason", "memory"))
}

// export is what the exporters of a client Collector did.
type export struct{ total, sent, dropped, retries int }

// exportFromCollector has a Collector send each batch through each of its exporters, of which it has so many for each protocol.
func (g *gateway) exportFromCollector(t *testing.T, exporters, batches int) export {
	var sections, names []string
	for i := range exporters {
		compression := []string{"gzip", "zstd"}[i%2]
		names = append(names, fmt.Sprintf("otlp_grpc/%d, otlp_http/%[1]d", i))
		sections = append(sections,
			fmt.Sprintf("otlp_grpc/%d: {endpoint: %q, tls: {insecure: true}, compression: %s, retry_on_failure: {initial_interval: 1s, max_interval: 5s}}", i, g.grpc, compression),
			fmt.Sprintf("otlp_http/%d: {endpoint: \"http://%s\", compression: %s, retry_on_failure: {initial_interval: 1s, max_interval: 5s}}", i, g.http, compression))
	}
	endpoint := rig.Endpoint(t)
	agent := rig.Start(t, fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {%s}
service: {pipelines: {traces: {receivers: [otlp], exporters: [%s]}}}
`, endpoint, strings.Join(sections, ", "), strings.Join(names, ", ")))
	defer agent.Kill()

	td := ordinarySpans(largeBatch)
	for range batches {
		require.NoError(t, rig.SendTraces(endpoint, td))
	}
	e := export{total: 2 * exporters * batches * largeBatch}
	deadline := time.Now().Add(5 * time.Minute)
	for g.Running() && e.sent+e.dropped < e.total && time.Now().Before(deadline) {
		time.Sleep(250 * time.Millisecond)
		telemetry := agent.Telemetry()
		e.sent = int(telemetry.Select("otelcol_exporter_sent_spans").Sum())
		e.dropped = int(telemetry.Select("otelcol_exporter_send_failed_spans").Sum())
	}
	e.retries = strings.Count(agent.Log(), "Will retry")
	return e
}

// backend is an OTLP/HTTP server that counts spans. It answers 503 until it is up.
type backend struct {
	url   string
	up    atomic.Bool
	spans atomic.Int64
}

func newBackend(t *testing.T) *backend {
	b := &backend{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !b.up.Load() || b.count(r.Body) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *backend) count(compressed io.Reader) error {
	zr, err := gzip.NewReader(compressed)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(zr)
	if err != nil {
		return err
	}
	td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(body)
	if err == nil {
		b.spans.Add(int64(td.SpanCount()))
	}
	return err
}

// overlay sends a gateway's traces to the backend, through a queue far too large for the gateway's memory.
func (b *backend) overlay() string {
	return fmt.Sprintf(`
exporters: {otlp_http: {endpoint: %q, sending_queue: {queue_size: 100000}, retry_on_failure: {initial_interval: 1s, max_interval: 5s}}}
service: {pipelines: {traces: {exporters: [otlp_http]}}}
`, b.url)
}

func (b *backend) await(t *testing.T, spans int64) {
	rig.Until(t, "all that was acknowledged to arrive", func() bool { return b.spans.Load() >= spans })
}
