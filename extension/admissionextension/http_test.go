// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// httpServer is a real confighttp server behind the extension. It echoes bodies, and panics on the path /panic.
type httpServer struct {
	*httptest.Server
	t      *testing.T
	served atomic.Int64
}

func (h *harness) serveEcho() *httpServer {
	s := &httpServer{t: h.t}
	cfg := confighttp.NewDefaultServerConfig()
	cfg.Middlewares = h.middlewares
	cfg.MaxRequestBodySize = 32 * mib
	server, err := cfg.ToServer(h.t.Context(), h.GetExtensions(), componenttest.NewNopTelemetrySettings(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/panic" {
			panic(http.ErrAbortHandler)
		}
		s.served.Add(1)
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_, _ = w.Write(body)
	}))
	require.NoError(h.t, err)
	s.Server = httptest.NewServer(server.Handler)
	s.Client().Timeout = testTimeout
	h.t.Cleanup(func() {
		// Close waits for every request, and a test that has failed may have left one stalled.
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

type reply struct {
	status int
	header http.Header
	body   []byte
}

// post takes headers as name, value, name, value. A failed exchange has status 0.
func (s *httpServer) post(ctx context.Context, path string, body []byte, headers ...string) reply {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL+path, bytes.NewReader(body))
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.Client().Do(request)
	if err != nil {
		return reply{}
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	assert.NoError(s.t, err)
	return reply{response.StatusCode, response.Header, answer}
}

// begin sends a request's head and a part of its body.
func (s *httpServer) begin(tenant string, length int, part string) net.Conn {
	conn, err := net.Dial("tcp", s.Listener.Addr().String())
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(testTimeout)))
	_, err = fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: gateway\r\nX-Tenant: %s\r\nContent-Length: %d\r\n\r\n%s", tenant, length, part)
	require.NoError(s.t, err)
	return conn
}

func gzipped(t *testing.T, data []byte) []byte {
	var compressed bytes.Buffer
	w := gzip.NewWriter(&compressed)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return compressed.Bytes()
}

func TestHTTPBodiesAndTheirErrorsReachTheReceiverUnchanged(t *testing.T) {
	s := start(t, "{}").serveEcho()
	// It is larger than the first allowance.
	large := bytes.Repeat([]byte("0123456"), mib)
	assert.True(t, bytes.Equal(large, s.post(t.Context(), "/", large).body))
	assert.True(t, bytes.Equal(large, s.post(t.Context(), "/", gzipped(t, large), "Content-Encoding", "gzip").body))

	cut := s.post(t.Context(), "/", gzipped(t, large)[:100], "Content-Encoding", "gzip")
	assert.Equal(t, "unexpected EOF\n", string(cut.body))
}

func TestHTTPRefusalsCanBeRetriedAndNameTheSender(t *testing.T) {
	h := start(t, "{max_wait: 10ms, sender: {header: x-tenant}}")
	s := h.serveEcho()
	h.occupy()

	delays := map[int]bool{}
	for range 30 {
		r := s.post(t.Context(), "/", []byte("{}"), "X-Tenant", "payments\xff"+strings.Repeat("x", 200))
		require.Equal(t, http.StatusServiceUnavailable, r.status)
		require.Contains(t, string(r.body), "retry later")
		seconds, err := strconv.Atoi(r.header.Get("Retry-After"))
		require.NoError(t, err)
		require.Positive(t, seconds)
		delays[seconds] = true
	}
	s.post(t.Context(), "/", []byte("{}"))
	assert.Greater(t, len(delays), 1, "the delay has jitter")
	assert.Zero(t, s.served.Load())
	assert.Equal(t, int64(31), h.value("refused", "reason", "busy"))
	assert.Equal(t, int64(30), h.value("sender_refused", "sender", "payments"+strings.Repeat("x", maxSenderName-9)))
	assert.Equal(t, int64(1), h.value("sender_refused", "sender", "127.0.0.1"))
	h.await("one warning", func(policy.Stats) bool { return h.logs.FilterMessage("Refused requests").Len() == 1 })
}

func TestHTTPRequestThatCanNeverFitSaysSo(t *testing.T) {
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(emptySpans(200_000))
	require.NoError(t, err)
	r := start(t, "{}").serveEcho().post(t.Context(), "/", gzipped(t, body), "Content-Encoding", "gzip", "Content-Type", "application/x-protobuf")
	assert.Equal(t, http.StatusRequestEntityTooLarge, r.status)
	assert.Empty(t, r.header.Get("Retry-After"))
	var status statuspb.Status
	require.NoError(t, proto.Unmarshal(r.body, &status))
	assert.Contains(t, status.Message, "can never fit")
}

func TestHTTPClientThatSendsAllBeforeItReadsLearnsThatItCanNeverFit(t *testing.T) {
	h := start(t, "{}")
	conn := h.serveEcho().begin("a", 30*mib, strings.Repeat("x", 30*mib))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusRequestEntityTooLarge, response.StatusCode)
	h.await("the log to name the sender", func(policy.Stats) bool {
		return h.logs.FilterField(zap.String("too_large_from", "127.0.0.1")).Len() == 1
	})
}

func TestHTTPClientThatHalfClosesIsServed(t *testing.T) {
	s := start(t, "{}").serveEcho()
	for range 50 {
		conn := s.begin("a", 2, "{}")
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode)
	}
}

func TestHTTPServerStillLearnsTheRoute(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/v1/traces", func(http.ResponseWriter, *http.Request) {})
	request := httptest.NewRequest(http.MethodPost, "/v1/traces", strings.NewReader("{}"))
	start(t, "{}").serveHTTP(httptest.NewRecorder(), request, mux)
	assert.Equal(t, "/v1/traces", request.Pattern)
}

func TestOnlyBodiesThatMayNeedAWindowAreChargedForOne(t *testing.T) {
	gzipHead := string(gzipped(t, nil)[:10])
	for headers, wantWindow := range map[string]bool{
		"Content-Length: 99\r\nContent-Encoding: gzip\r\n\r\n" + gzipHead: false,
		"Transfer-Encoding: chunked\r\n\r\n":                              false,
		"Content-Length: 99\r\nContent-Encoding: zstd\r\n\r\n":            true,
		"Transfer-Encoding: chunked\r\nContent-Encoding: zstd\r\n\r\n":    true,
	} {
		h := start(t, "{}")
		conn, err := net.Dial("tcp", h.serveEcho().Listener.Addr().String())
		require.NoError(t, err)
		_, err = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: gateway\r\n"+headers)
		require.NoError(t, err)
		h.await("the upload", func(s policy.Stats) bool { return s.InFlight[policy.Upload] > 0 })
		assert.Equal(t, wantWindow, h.stats().InFlight[policy.Upload] >= 4*mib, headers)
		require.NoError(t, conn.Close())
	}
}

func TestHTTP2RequestsThatWaitAreChargedForTheirBuffers(t *testing.T) {
	h := start(t, "{}")
	h.occupy()
	ctx, cancel := context.WithCancel(t.Context())
	var requests sync.WaitGroup
	for range 20 {
		request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", http.NoBody)
		request.ProtoMajor = 2
		request.ContentLength = 3 * mib
		requests.Go(func() { h.serveHTTP(httptest.NewRecorder(), request, http.NotFoundHandler()) })
	}
	h.await("all to wait or be refused", func(s policy.Stats) bool { return s.Waiting+int(s.Refused[policy.LineFull]) == 21 })
	assert.Equal(t, int64(8), h.stats().Refused[policy.LineFull], "12 buffers fill a quarter of the ceiling")
	cancel()
	requests.Wait()
}

func TestHTTPClientThatHasGoneIsNotServed(t *testing.T) {
	h := start(t, "{}")
	s := h.serveEcho()
	uploaded := h.occupy()
	conn := s.begin("a", 2, "{}")
	h.awaitWaiting(2)
	require.NoError(t, conn.Close())
	// The whole body is in the socket's buffer, so only the closed connection tells that the client has gone.
	uploaded.leave()
	h.await("the refusal", func(s policy.Stats) bool { return s.Refused[policy.ClientGone] == 1 })
	assert.Zero(t, s.served.Load())
}

func TestHTTPStalledUploadsMakeWay(t *testing.T) {
	h := start(t, "{sender: {header: x-tenant}}")
	s := h.serveEcho()
	var uploads []net.Conn
	for i := range 4 {
		uploads = append(uploads, s.begin(strconv.Itoa(i), 4*mib, "{"))
		h.await("the upload", func(s policy.Stats) bool { return s.InFlight[policy.Upload] == int64(i+1)*4*mib })
	}
	assert.Equal(t, http.StatusOK, s.post(t.Context(), "/", []byte("{}")).status)

	// The two oldest may stay. Ending the third makes room, so the fourth ends only if it is slow at the same tick.
	response, err := http.ReadResponse(bufio.NewReader(uploads[2]), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, http.StatusServiceUnavailable, response.StatusCode)
	assert.True(t, response.Close)
}

func TestHTTPReceiverThatPanicsGivesItsShareBack(t *testing.T) {
	h := start(t, "{}")
	assert.Zero(t, h.serveEcho().post(t.Context(), "/panic", []byte("{}")).status)
	assert.Equal(t, int64(1), h.stats().Admitted)
	assert.Zero(t, h.stats().InFlight)
}

func TestClosedDoorReportsAStatusAndPassesHealthChecks(t *testing.T) {
	h := start(t, "{}")
	s := h.serveEcho()
	h.fillHeap()
	assert.Equal(t, http.StatusServiceUnavailable, s.post(t.Context(), "/", []byte("{}")).status)
	assert.Equal(t, http.StatusOK, s.post(t.Context(), "/health", nil).status)
	h.awaitStatuses(componentstatus.StatusRecoverableError)

	h.live.Store(mib)
	h.awaitStatuses(componentstatus.StatusRecoverableError, componentstatus.StatusOK)
	assert.Equal(t, http.StatusOK, s.post(t.Context(), "/", []byte("{}")).status)
}

func TestDryRunOnlyCounts(t *testing.T) {
	h := start(t, "{dry_run: true}")
	h.fillHeap()
	assert.Equal(t, http.StatusOK, h.serveEcho().post(t.Context(), "/", []byte("{}")).status)
	assert.Equal(t, int64(1), h.value("refused", "reason", "memory"))
}

func TestReloadSendsWaitersAway(t *testing.T) {
	h := start(t, "{}")
	s := h.serveEcho()
	h.occupy()
	status := make(chan int, 1)
	go func() { status <- s.post(t.Context(), "/", []byte("{}")).status }()
	h.awaitWaiting(2)
	require.NoError(t, h.NotReady())
	assert.Equal(t, http.StatusServiceUnavailable, <-status)
}

func TestOwnPanicLetsEveryRequestPass(t *testing.T) {
	h := start(t, "{}")
	s := h.serveEcho()
	h.occupy()
	status := make(chan int, 1)
	go func() { status <- s.post(t.Context(), "/", []byte("{}")).status }()
	h.awaitWaiting(2)

	h.panics.Store(true)
	assert.Equal(t, http.StatusOK, <-status)
	assert.Len(t, s.post(t.Context(), "/", make([]byte, 7*mib)).body, 7*mib)
	h.awaitStatuses(componentstatus.StatusRecoverableError)
	assert.Equal(t, 1, h.logs.FilterMessageSnippet("Admission has failed").Len())
}
