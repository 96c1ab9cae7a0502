// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // Registers gzip, as configgrpc does.
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

const exportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

// countingCompressor is gzip under another name. It counts the messages that it decompresses.
type countingCompressor struct{ decompressed atomic.Int64 }

var counting countingCompressor

func init() { encoding.RegisterCompressor(&counting) }

func (*countingCompressor) Name() string { return "counting" }

func (*countingCompressor) Compress(w io.Writer) (io.WriteCloser, error) {
	return encoding.GetCompressor("gzip").Compress(w)
}

func (c *countingCompressor) Decompress(r io.Reader) (io.Reader, error) {
	c.decompressed.Add(1)
	return encoding.GetCompressor("gzip").Decompress(r)
}

// testServer is a real gRPC server behind the extension, with OTLP, health checks and a stream that echoes.
type testServer struct {
	ptraceotlp.UnimplementedGRPCServer
	conn  *grpc.ClientConn
	spans atomic.Int64
}

func (s *testServer) Export(_ context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	s.spans.Add(int64(request.Traces().SpanCount()))
	return ptraceotlp.NewExportResponse(), nil
}

var echoStream = grpc.StreamDesc{StreamName: "Echo", ClientStreams: true, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
	for {
		var message wrapperspb.StringValue
		if err := stream.RecvMsg(&message); err != nil {
			return err
		}
		if err := stream.SendMsg(&message); err != nil {
			return err
		}
	}
}}

// serveGRPC applies the middlewares as configgrpc does. Before v0.158.0 that module requires the Collector's root module,
// which in our go.mod would break builds of later releases with ambiguous imports. The end-to-end tests use the real one.
func (h *harness) serveGRPC(extra ...grpc.ServerOption) *testServer {
	var options []grpc.ServerOption
	for _, middleware := range h.middlewares {
		added, err := middleware.GetGRPCServerOptions(h.t.Context(), h.GetExtensions())
		require.NoError(h.t, err)
		options = append(options, added...)
	}
	s := &testServer{}
	server := grpc.NewServer(append(options, extra...)...)
	ptraceotlp.RegisterGRPCServer(server, s)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "test", Streams: []grpc.StreamDesc{echoStream}}, nil)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(h.t, err)
	go func() { _ = server.Serve(listener) }()
	s.conn, err = grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(h.t, err)
	h.t.Cleanup(func() {
		s.conn.Close()
		server.Stop()
	})
	return s
}

func (s *testServer) export(ctx context.Context, td ptrace.Traces, options ...grpc.CallOption) error {
	_, err := ptraceotlp.NewGRPCClient(s.conn).Export(ctx, ptraceotlp.NewExportRequestFromTraces(td), options...)
	return err
}

// openExport begins an export, and leaves the sending to the test.
func (s *testServer) openExport(ctx context.Context, t *testing.T) grpc.ClientStream {
	stream, err := s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, exportMethod)
	require.NoError(t, err)
	return stream
}

func assertRetryable(t *testing.T, err error) {
	t.Helper()
	s := status.Convert(err)
	require.Equal(t, codes.Unavailable, s.Code(), err)
	require.Len(t, s.Details(), 1)
	assert.Positive(t, s.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration())
}

func TestGRPCRequestsAreDecodedOnceAdmitted(t *testing.T) {
	h := start(t, "{}")
	s := h.serveGRPC()
	require.NoError(t, s.export(deadline(t), emptySpans(50_000)))
	require.NoError(t, s.export(deadline(t), emptySpans(3), grpc.UseCompressor("gzip")))
	require.NoError(t, s.export(deadline(t), ptrace.NewTraces()))
	assert.Equal(t, int64(50_003), s.spans.Load())

	err := s.conn.Invoke(deadline(t), exportMethod, wrapperspb.Bytes([]byte{0xff}), &wrapperspb.BytesValue{})
	assert.Equal(t, codes.Internal, status.Code(err))
	assert.ErrorContains(t, err, "failed to unmarshal")
}

func TestGRPCRefusalAfterAWaitCanBeRetried(t *testing.T) {
	h := start(t, "{max_wait: 10ms, sender: {header: X-Tenant}}")
	s := h.serveGRPC()
	h.occupy()
	ctx := metadata.AppendToOutgoingContext(deadline(t), "x-tenant", "payments")
	var tries int64
	for _, spans := range []int{50_000, 1, 50_000, 1, 50_000, 1} {
		err := status.Error(codes.Canceled, "not tried yet")
		// On busy cores a message can take over discardTime to arrive, and its client then tries again.
		for status.Code(err) == codes.Canceled {
			err = s.export(ctx, emptySpans(spans), grpc.UseCompressor("gzip"))
			tries++
		}
		assertRetryable(t, err)
	}
	assert.Zero(t, s.spans.Load())
	assert.Equal(t, tries, h.value("sender_refused", "sender", "payments"))
}

func TestGRPCRefusalAtAFullLineComesBeforeDecompression(t *testing.T) {
	h := start(t, "{sender: {header: x-tenant}}")
	s := h.serveGRPC()
	h.occupy()
	// All are of the sender that already waits. Another's place in the line would change as ranks age.
	ctx := metadata.AppendToOutgoingContext(deadline(t), "x-tenant", "uploaded")
	for range 31 {
		s.openExport(ctx, t)
	}
	h.awaitWaiting(32)

	before := counting.decompressed.Load()
	assertRetryable(t, s.export(ctx, emptySpans(1000), grpc.UseCompressor(counting.Name())))
	assert.Equal(t, before, counting.decompressed.Load())
	assert.Equal(t, int64(1), h.value("refused", "reason", "line_full"))
}

func TestGRPCStalledClientThatIsRefusedIsNotWaitedFor(t *testing.T) {
	h := start(t, "{max_wait: 10ms}")
	s := h.serveGRPC()
	h.occupy()
	assert.Equal(t, codes.Canceled, status.Code(s.openExport(deadline(t), t).RecvMsg(&wrapperspb.BytesValue{})))
}

func TestGRPCRequestThatCanNeverFitSaysSo(t *testing.T) {
	s := start(t, "{}").serveGRPC()
	answer := status.Convert(s.export(deadline(t), emptySpans(200_000)))
	assert.Equal(t, codes.ResourceExhausted, answer.Code())
	assert.Empty(t, answer.Details())
	assert.Contains(t, answer.Message(), "can never fit")
	assert.Zero(t, s.spans.Load())
}

func TestGRPCClientThatHasGoneIsNotServed(t *testing.T) {
	h := start(t, "{}")
	s := h.serveGRPC()
	h.occupy()
	ctx, cancel := context.WithCancel(deadline(t))
	done := make(chan error, 1)
	go func() { done <- s.export(ctx, emptySpans(1)) }()
	h.awaitWaiting(2)
	cancel()
	require.Error(t, <-done)
	h.await("the refusal", func(s policy.Stats) bool { return s.Refused[policy.ClientGone] == 1 })
	assert.Zero(t, s.spans.Load())
}

func TestGRPCStalledUploadsMakeWay(t *testing.T) {
	h := start(t, "{sender: {header: x-tenant}}")
	s := h.serveGRPC()
	var uploads []grpc.ClientStream
	for i, tenant := range []string{"a", "b", "c", "d"} {
		uploads = append(uploads, s.openExport(metadata.AppendToOutgoingContext(deadline(t), "x-tenant", tenant), t))
		h.await("the upload", func(s policy.Stats) bool { return s.InFlight[policy.Upload] == int64(i+1)*4*mib })
	}
	require.NoError(t, s.export(deadline(t), emptySpans(1)))
	// The two oldest may stay. Ending the third makes room, so the fourth ends only if it is slow at the same tick.
	assert.Equal(t, codes.Canceled, status.Code(uploads[2].RecvMsg(&wrapperspb.BytesValue{})))
}

func TestGRPCCallThatNeverEndsItsSideGivesItsShareBack(t *testing.T) {
	h := start(t, "{}")
	stream := h.serveGRPC().openExport(deadline(t), t)
	require.NoError(t, stream.SendMsg(wrapperspb.Bytes(nil)))
	// Before v1.84, gRPC serves the call without waiting for the client's end.
	assert.Contains(t, []codes.Code{codes.Canceled, codes.OK}, status.Code(stream.RecvMsg(&wrapperspb.BytesValue{})))
	assert.Equal(t, int64(1), h.stats().Admitted)
	h.await("the share to be given back", func(s policy.Stats) bool { return s.InFlight == [2]int64{} })
}

func TestGRPCHealthChecksPassAClosedDoorAndStreamsOutlastIt(t *testing.T) {
	h := start(t, "{max_wait: 10ms}")
	s := h.serveGRPC()
	stream, err := s.conn.NewStream(deadline(t), &echoStream, "/test/Echo")
	require.NoError(t, err)
	var echo wrapperspb.StringValue
	require.NoError(t, stream.SendMsg(wrapperspb.String("before")))
	require.NoError(t, stream.RecvMsg(&echo))
	assert.Equal(t, "before", echo.Value)
	h.await("an idle stream to hold nothing", func(s policy.Stats) bool { return s.InFlight == [2]int64{} })

	h.fillHeap()
	ctx := deadline(t)
	h.await("the door to close", func(door policy.Stats) bool { return s.export(ctx, emptySpans(1)) != nil && door.Closed })
	require.NoError(t, stream.SendMsg(wrapperspb.String("during")))
	h.awaitWaiting(1)

	checks := grpc_health_v1.NewHealthClient(s.conn)
	_, err = checks.Check(deadline(t), &grpc_health_v1.HealthCheckRequest{Service: "unknown"})
	assert.Equal(t, codes.NotFound, status.Code(err), "the request is decoded and served")
	watch, err := checks.Watch(deadline(t), &grpc_health_v1.HealthCheckRequest{})
	require.NoError(t, err)
	update, err := watch.Recv()
	require.NoError(t, err)
	assert.Equal(t, grpc_health_v1.HealthCheckResponse_SERVING, update.GetStatus())

	h.live.Store(mib)
	require.NoError(t, stream.RecvMsg(&echo))
	assert.Equal(t, "during", echo.Value)
}

// watchedBuffer calls onRead whenever its bytes are read.
type watchedBuffer struct {
	mem.Buffer
	onRead func()
}

func (b watchedBuffer) ReadOnlyData() []byte {
	b.onRead()
	return b.Buffer.ReadOnlyData()
}

// A receiver may read its stream on a goroutine that outlives the call.
func TestGRPCStreamThatEndsWhileAMessageIsEstimatedGivesItsShareBack(t *testing.T) {
	h := start(t, "{}")
	handler := newGRPCHandler(h.admission)
	ctx, c := handler.withCall(deadline(t), "/test/Echo")
	handler.HandleRPC(ctx, &stats.Begin{IsClientStream: true})
	end := sync.OnceFunc(func() {
		c.cancel()
		handler.HandleRPC(ctx, &stats.End{})
	})
	message := &wrapperspb.StringValue{}
	require.NoError(t, handler.codec.Unmarshal(mem.BufferSlice{watchedBuffer{mem.SliceBuffer("\n\x01a"), end}}, message))
	handler.HandleRPC(ctx, &stats.InPayload{Payload: message})
	require.Error(t, ctx.Err())
	assert.Zero(t, h.stats().InFlight)
}

func TestGRPCServerWithItsOwnCodecIsAdmittedBySize(t *testing.T) {
	h := start(t, "{}")
	s := h.serveGRPC(grpc.ForceServerCodecV2(encoding.GetCodecV2("proto")))
	require.NoError(t, s.export(deadline(t), emptySpans(3)))
	assert.Equal(t, int64(3), s.spans.Load())
	assert.Equal(t, int64(1), h.stats().Admitted)
}

func TestGRPCSecondMessageOfAUnaryCallIsNotKept(t *testing.T) {
	h := start(t, "{}")
	handler := newGRPCHandler(h.admission)
	h.middlewares = nil
	s := h.serveGRPC(grpc.StatsHandler(handler), grpc.ForceServerCodecV2(handler.codec))
	stream := s.openExport(deadline(t), t)
	message := wrapperspb.Bytes(nil)
	require.NoError(t, stream.SendMsg(message))
	// Before v1.84, gRPC serves the first message and reads no other, so the call may have ended already.
	_ = stream.SendMsg(message)
	if err := stream.RecvMsg(message); err != nil {
		require.ErrorContains(t, err, "multiple request messages")
	}
	h.await("the message to be dropped", func(policy.Stats) bool {
		handler.codec.mu.Lock()
		defer handler.codec.mu.Unlock()
		return len(handler.codec.pending) == 0
	})
}
