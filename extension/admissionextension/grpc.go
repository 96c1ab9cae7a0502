// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/cost"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

const (
	// streamWindow is what a waiting request can make the server buffer. Left alone, gRPC raises
	// it to 16 MiB. Once a message is being read, gRPC opens the window to the message's size.
	// An ordinary batch should fit, as each update of the window costs a write and a round trip.
	streamWindow = 256 << 10
	// connectionWindow holds no memory. It must be set too, as gRPC tunes both windows or neither.
	connectionWindow = 16 * mib

	// maxDiscarding messages at a time are read in order to be refused, each within discardTime.
	maxDiscarding = 2
	discardTime   = time.Second

	// handOverTime is how long a decoded message may take to reach the interceptor. In between,
	// gRPC waits for the client to end its side of the call, and then the authenticator runs.
	handOverTime = 5 * time.Second
)

// GetGRPCServerOptions implements extensionmiddleware.GRPCServer.
func (a *admission) GetGRPCServerOptions(context.Context) ([]grpc.ServerOption, error) {
	h := newGRPCHandler(a)
	options := []grpc.ServerOption{
		grpc.StatsHandler(h),
		grpc.ChainUnaryInterceptor(interceptUnary),
		grpc.ChainStreamInterceptor(interceptStream),
	}
	if h.codec.CodecV2 != nil {
		options = append(options, grpc.ForceServerCodecV2(h.codec))
	}
	if !a.cfg.DryRun {
		options = append(options, grpc.InTapHandle(h.screen), grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow))
	}
	return options, nil
}

// grpcHandler admits the calls of one server. No hook of gRPC can both wait and refuse, so a call meets four:
//
//   - The tap may refuse at once, which costs almost nothing. It may not wait.
//   - The stats handler may wait, before the message is read and again after. It returns no error.
//   - The codec sees the message's bytes in between.
//   - An interceptor returns the refusal that came of a wait.
type grpcHandler struct {
	*admission
	codec *deferringCodec
	// discarding has an element for each message that is being read only to be refused.
	discarding chan struct{}
}

func newGRPCHandler(a *admission) *grpcHandler {
	return &grpcHandler{
		admission:  a,
		codec:      newDeferringCodec(encoding.GetCodecV2(proto.Name)),
		discarding: make(chan struct{}, maxDiscarding),
	}
}

// call is the state of one RPC.
type call struct {
	// exempt calls are health checks and subscriptions, which send one small message.
	exempt bool
	// stream says that the client sends many messages, each of which gets its own ticket.
	stream bool
	sender string
	// cancel ends the reading of the message. gRPC then answers Canceled, which OTLP clients retry.
	cancel context.CancelFunc
	ticket atomic.Pointer[ticket]
	// handOver cancels a unary call that does not reach the interceptor.
	handOver *time.Timer
	// message is the last one received, and err says why it was not decoded.
	message any
	err     error
}

type callKey struct{}

func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

// leave gives back what the last message holds.
func (c *call) leave() {
	if t := c.ticket.Swap(nil); t != nil {
		t.leave()
	}
}

func (c *call) stopHandOver() {
	if c.handOver != nil {
		c.handOver.Stop()
	}
}

func (*grpcHandler) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }

func (*grpcHandler) HandleConn(context.Context, stats.ConnStats) {}

func (h *grpcHandler) withCall(ctx context.Context, method string) (context.Context, *call) {
	var header, address string
	if h.cfg.Sender.Header != "" {
		if values := metadata.ValueFromIncomingContext(ctx, h.cfg.Sender.Header); len(values) > 0 {
			header = values[0]
		}
	}
	if p, ok := peer.FromContext(ctx); ok && p.Addr != nil {
		address = p.Addr.String()
	}
	// gRPC's own services are those for health and reflection.
	c := &call{exempt: strings.HasPrefix(method, "/grpc."), sender: senderName(header, address)}
	// The context ends with its stream, whether or not cancel is called.
	ctx, c.cancel = context.WithCancel(ctx)
	return context.WithValue(ctx, callKey{}, c), c
}

// screen is the tap.
func (h *grpcHandler) screen(ctx context.Context, info *tap.Info) (context.Context, error) {
	callCtx, c := h.withCall(ctx, info.FullMethodName)
	if c.exempt {
		return callCtx, nil
	}
	var err error
	h.door.do(func(d *policy.Door, now time.Time) {
		if reason := d.Screen(now, c.sender); reason != "" {
			err = newRefusal(d, reason)
		}
	})
	if err != nil {
		c.cancel()
	}
	return callCtx, err
}

func (h *grpcHandler) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	// A dry run has no tap.
	if callOf(ctx) == nil {
		ctx, _ = h.withCall(ctx, info.FullMethodName)
	}
	return ctx
}

func (h *grpcHandler) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.Begin:
		h.begin(ctx, callOf(ctx), event)
	case *stats.InPayload:
		c := callOf(ctx)
		c.message = event.Payload
		c.err = h.decode(ctx, c, event)
		switch {
		case c.stream && ctx.Err() != nil:
			// The call may have ended already, on another goroutine.
			c.leave()
		case !c.stream && !c.exempt && !h.cfg.DryRun:
			c.handOver = time.AfterFunc(handOverTime, c.cancel)
		}
	case *stats.End:
		c := callOf(ctx)
		c.leave()
		c.stopHandOver()
		if !c.stream && status.Code(event.Error) == codes.Internal {
			// gRPC fails a call that sends a second message where one is due, and tells nobody of that message.
			data, _ := h.codec.take(c.message)
			data.Free()
		}
	}
}

// begin waits until the message of a unary call may be read.
func (h *grpcHandler) begin(ctx context.Context, c *call, event *stats.Begin) {
	c.stream = event.IsClientStream
	c.exempt = c.exempt || (event.IsServerStream && !event.IsClientStream)
	if c.stream || c.exempt {
		return
	}
	maxWait := h.cfg.MaxWait
	if deadline, ok := ctx.Deadline(); ok {
		// The other half is left for serving the request, or for the refusal to arrive.
		maxWait = min(maxWait, time.Until(deadline)/2)
	}
	t := h.door.newTicket(c.sender, maxWait, c.cancel)
	t.request.Buffer = streamWindow
	c.ticket.Store(t)
	if refused := t.arrive(ctx, h.maxGRPCMessage); refused != nil {
		h.discard(ctx, c)
	}
}

// discard lets gRPC read a refused call's message, as only then can the interceptor tell the
// client why and when to retry. Most refusals come from the tap, so this is rare.
func (h *grpcHandler) discard(ctx context.Context, c *call) {
	timer := time.AfterFunc(discardTime, c.cancel)
	context.AfterFunc(ctx, func() { timer.Stop() })
	select {
	case h.discarding <- struct{}{}:
		context.AfterFunc(ctx, func() { <-h.discarding })
	case <-ctx.Done():
	}
}

// decode waits until the message may be decoded, and decodes it.
func (h *grpcHandler) decode(ctx context.Context, c *call, event *stats.InPayload) error {
	data, deferred := h.codec.take(event.Payload)
	defer data.Free()
	if !c.exempt {
		t := c.ticket.Load()
		if c.stream {
			c.leave()
			t = h.door.newTicket(c.sender, h.cfg.MaxWait, nil)
			t.request.Stream = true
			// If the call ended on another goroutine and took the ticket before it held anything, nobody would give that back.
			defer c.ticket.Store(t)
		}
		var refused *refusal
		if deferred {
			refused = t.process(ctx, data)
		} else {
			refused = t.processAtCost(ctx, int64(event.Length), cost.Guess(int64(event.Length)))
		}
		if refused != nil {
			t.leave()
			return refused
		}
	}
	if !deferred {
		return nil
	}
	if err := h.codec.CodecV2.Unmarshal(data, event.Payload); err != nil {
		return status.Errorf(codes.Internal, "grpc: failed to unmarshal the received message: %v", err)
	}
	return nil
}

func interceptUnary(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	c := callOf(ctx)
	c.stopHandOver()
	if c.err != nil {
		return nil, c.err
	}
	return next(ctx, request)
}

func interceptStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	return next(server, &admittedStream{ServerStream: stream, call: callOf(stream.Context())})
}

// admittedStream holds a message's share of the budget until the receiver asks for the next, so an idle stream holds nothing.
type admittedStream struct {
	grpc.ServerStream
	call *call
}

func (s *admittedStream) RecvMsg(message any) error {
	s.call.leave()
	if err := s.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return s.call.err
}
