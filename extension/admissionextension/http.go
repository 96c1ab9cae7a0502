// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"

	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"google.golang.org/grpc/mem"
)

const (
	// windowAllowance is for a body whose decompressor may have a large window.
	windowAllowance = 8 * mib

	// http2Buffer is how much of a body Go's HTTP/2 server takes in before anybody reads it.
	http2Buffer = mib

	// A client may have left during a wait longer than longWait. The HTTP/1 server
	// looks for that only once the body has been read, and gets goneCheck to do so.
	longWait  = 250 * time.Millisecond
	goneCheck = 2 * time.Millisecond

	// drainTime is how long the rest of a body that can never fit is read and dropped.
	drainTime = 5 * time.Second
)

// GetHTTPHandler implements extensionmiddleware.HTTPServer.
func (a *admission) GetHTTPHandler(context.Context) (extensionmiddleware.WrapHTTPHandlerFunc, error) {
	return func(_ context.Context, next http.Handler) (http.Handler, error) {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { a.serveHTTP(w, r, next) }), nil
	}, nil
}

// serveHTTP reads the whole body before the receiver sees any of it. So the cost of
// decoding is known beforehand, and a refused request has had no effect.
func (a *admission) serveHTTP(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.ContentLength == 0 {
		// Health checks, WebSockets and event streams have no body.
		next.ServeHTTP(w, r)
		return
	}
	interrupted := false
	t := a.door.newTicket(senderName(r.Header.Get(a.cfg.Sender.Header), r.RemoteAddr), a.cfg.MaxWait, func() {
		interrupted = true
		// This fails only behind a middleware that hides the connection. The read then lasts until the client goes.
		_ = http.NewResponseController(w).SetReadDeadline(time.Unix(1, 0))
	})
	defer t.leave()

	body, refused := receive(r, t)
	if refused != nil {
		if interrupted {
			// A read that has timed out cancels the context of every later request on the connection.
			w.Header().Set("Connection", "close")
		}
		if refused.retryAfter == 0 {
			drain(w, r)
		}
		refused.writeHTTP(w, r)
		return
	}
	defer body.Close()
	// The request is not copied, as the server's telemetry reads the route that the receiver sets on it.
	r.Body = body
	next.ServeHTTP(w, r)
}

// drain lets a client finish sending. One that reads no answer before then would see
// a broken connection in place of a permanent refusal, and retry for ever.
func drain(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	if http.NewResponseController(w).SetReadDeadline(time.Now().Add(drainTime)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// receive takes the request through both stages, and returns its body.
func receive(r *http.Request, t *ticket) (io.ReadCloser, *refusal) {
	ctx := r.Context()
	if r.ProtoMajor == 2 {
		t.request.Buffer = http2Buffer
		if r.ContentLength > 0 {
			t.request.Buffer = min(r.ContentLength, http2Buffer)
		}
	}
	var refused *refusal
	switch {
	case r.ContentLength > 0:
		refused = t.arrive(ctx, min(r.ContentLength, windowAllowance))
	case mayHaveLargeWindow(r):
		t.request.HasWindow = true
		refused = t.arrive(ctx, windowAllowance)
	default:
		refused = t.arriveGrowing(ctx)
	}
	if refused != nil {
		return nil, refused
	}

	body, readErr := mem.ReadAll(&upload{request: r, ticket: t}, mem.DefaultBufferPool())
	defer body.Free()
	if readErr == nil {
		// This gives the decompressor back before the second wait. After an error it would wait for the rest of the body.
		_ = r.Body.Close()
	}
	if t.waited > longWait {
		select {
		case <-ctx.Done():
		case <-time.After(goneCheck):
		}
	}
	if refused := t.process(ctx, body); refused != nil {
		return nil, refused
	}
	return &bufferedBody{Reader: body.Reader(), err: readErr}, nil
}

// upload reads a body, and keeps the ticket's allowance ahead of what has been read.
type upload struct {
	request *http.Request
	ticket  *ticket
	read    int64
}

func (u *upload) Read(p []byte) (int, error) {
	if u.read > u.ticket.allowance {
		if refused := u.ticket.grow(u.request.Context(), u.read+u.read/2); refused != nil {
			return 0, refused
		}
	}
	n, err := u.request.Body.Read(p)
	u.read += int64(n)
	return n, err
}

// bufferedBody ends with the error that the real body ended with, so the receiver answers a bad body as it always has.
type bufferedBody struct {
	*mem.Reader
	err error
}

func (b *bufferedBody) Read(p []byte) (int, error) {
	if b.Remaining() == 0 {
		return 0, cmp.Or(b.err, io.EOF)
	}
	return b.Reader.Read(p)
}
