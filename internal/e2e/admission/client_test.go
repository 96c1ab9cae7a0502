// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package admission puts the built collector under storms of clients.
package admission

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

const (
	// largeBatch ordinary spans take about 3 MB.
	largeBatch = 8192
	// clientTimeout is that of the Collector's otlp_grpc exporter.
	clientTimeout = 5 * time.Second
)

// transport is a protocol and a compression, which is empty for none.
type transport struct{ protocol, compression string }

func (tr transport) String() string {
	return tr.protocol + ", " + cmp.Or(tr.compression, "uncompressed")
}

var (
	httpGzip      = transport{"http", "gzip"}
	grpcGzip      = transport{"grpc", "gzip"}
	allTransports = []transport{httpGzip, {"http", "zstd"}, {"http", ""}, grpcGzip, {"grpc", "zstd"}, {"grpc", ""}}
)

// ordinarySpans are a web service's, with ten attributes each.
func ordinarySpans(n int) ptrace.Traces {
	td := ptrace.NewTraces()
	rs := td.ResourceSpans().AppendEmpty()
	rs.Resource().Attributes().PutStr("service.name", "checkout")
	spans := rs.ScopeSpans().AppendEmpty().Spans()
	random := rand.NewChaCha8([32]byte{})
	for i := range n {
		var traceID pcommon.TraceID
		var spanID pcommon.SpanID
		_, _ = random.Read(traceID[:])
		_, _ = random.Read(spanID[:])
		span := spans.AppendEmpty()
		span.SetTraceID(traceID)
		span.SetSpanID(spanID)
		span.SetName("GET /cart/{id}")
		span.SetStartTimestamp(pcommon.Timestamp(1e18 + i))
		span.SetEndTimestamp(pcommon.Timestamp(1e18 + 2*i))
		for a := range 10 {
			span.Attributes().PutStr(fmt.Sprintf("http.detail.%d", a), fmt.Sprintf("value-%05d", i%50))
		}
	}
	return td
}

// request is encoded once and sent many times, so that the clients take little of the machine.
type request struct {
	transport
	path, contentType string
	body              []byte
	// endpoint is empty for the gateway's first receiver.
	endpoint string
}

// newRequest returns an OTLP request.
func newRequest(t *testing.T, tr transport, td ptrace.Traces) request {
	body, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
	require.NoError(t, err)
	if tr.protocol == "grpc" {
		return tr.request(t, "/opentelemetry.proto.collector.trace.v1.TraceService/Export", "application/grpc", body)
	}
	return tr.request(t, "/v1/traces", "application/x-protobuf", body)
}

// request compresses and frames a body.
func (tr transport) request(t *testing.T, path, contentType string, body []byte) request {
	var err error
	if tr.compression != "" {
		var compressed bytes.Buffer
		var w io.WriteCloser = gzip.NewWriter(&compressed)
		if tr.compression == "zstd" {
			// As a stream, like the otlp_http exporter, which makes the server allocate a window of 8 MiB.
			w, err = zstd.NewWriter(&compressed)
			require.NoError(t, err)
		}
		_, err = w.Write(body)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		body = compressed.Bytes()
	}
	if tr.protocol == "grpc" {
		prefix := []byte{byte(min(len(tr.compression), 1))}
		body = append(binary.BigEndian.AppendUint32(prefix, uint32(len(body))), body...)
	}
	return request{transport: tr, path: path, contentType: contentType, body: body}
}

// client has connections of its own. It speaks gRPC as plain HTTP/2, in order to send bytes that are already compressed.
type client struct {
	http    *http.Client
	gateway *gateway
	tenant  string
}

func (g *gateway) newClient(protocol, tenant string) *client {
	var protocols http.Protocols
	protocols.SetHTTP1(protocol == "http")
	protocols.SetUnencryptedHTTP2(protocol == "grpc")
	return &client{http: &http.Client{Transport: &http.Transport{Protocols: &protocols}}, gateway: g, tenant: tenant}
}

// answer is the outcome of one try.
type answer struct {
	accepted, permanent bool
	// retryAfter is zero if the server named no delay.
	retryAfter time.Duration
}

// try sends the request once.
func (c *client) try(ctx context.Context, r request) answer {
	ctx, cancel := context.WithTimeout(ctx, clientTimeout)
	defer cancel()
	return c.post(ctx, r, bytes.NewReader(r.body))
}

// deliver retries as OTLP says, and reports whether the request was accepted before ctx ended.
func (c *client) deliver(ctx context.Context, r request) bool {
	for {
		a := c.try(ctx, r)
		if a.accepted || a.permanent || !a.pause(ctx) {
			return a.accepted
		}
	}
}

// pause waits before a retry, and reports whether ctx still lasts.
func (a answer) pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(cmp.Or(a.retryAfter, time.Second/2+rand.N(time.Second))):
		return true
	}
}

func (c *client) post(ctx context.Context, r request, body io.Reader) answer {
	endpoint := c.gateway.http
	header := http.Header{"Content-Encoding": {r.compression}}
	if r.protocol == "grpc" {
		endpoint = c.gateway.grpc
		header = http.Header{"Grpc-Encoding": {cmp.Or(r.compression, "identity")}}
	}
	header.Set("Content-Type", r.contentType)
	header.Set("X-Tenant", c.tenant)
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+cmp.Or(r.endpoint, endpoint)+r.path, body)
	if err != nil {
		return answer{permanent: true}
	}
	post.Header = header
	post.ContentLength = int64(len(r.body))
	response, err := c.http.Do(post)
	if err != nil {
		return answer{}
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	if r.protocol == "grpc" {
		return grpcAnswer(response)
	}
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	retryable := response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable
	accepted := response.StatusCode == http.StatusOK || response.StatusCode == http.StatusAccepted
	return answer{accepted: accepted, permanent: !accepted && !retryable, retryAfter: time.Duration(seconds) * time.Second}
}

func grpcAnswer(response *http.Response) answer {
	field := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	code, err := strconv.Atoi(field("Grpc-Status"))
	if err != nil {
		return answer{}
	}
	var status statuspb.Status
	var retry errdetails.RetryInfo
	encoded, _ := base64.RawStdEncoding.DecodeString(field("Grpc-Status-Details-Bin"))
	if proto.Unmarshal(encoded, &status) == nil && len(status.Details) > 0 && status.Details[0].UnmarshalTo(&retry) == nil {
		return answer{retryAfter: retry.RetryDelay.AsDuration()}
	}
	switch codes.Code(code) {
	case codes.OK:
		return answer{accepted: true}
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded:
		return answer{}
	}
	return answer{permanent: true}
}
