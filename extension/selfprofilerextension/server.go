// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/web"
)

// Dependencies has the authenticator start before the server and stop after it.
func (p *profiler) Dependencies() []component.ID {
	if !p.cfg.HTTP.HasValue() || !p.cfg.HTTP.Get().Auth.HasValue() {
		return nil
	}
	return []component.ID{p.cfg.HTTP.Get().Auth.Get().Config.AuthenticatorID} //nolint:staticcheck // Later releases do not embed Config.
}

// newServer returns nil if the config has none. It opens no file and no port.
func (p *profiler) newServer(ctx context.Context, host component.Host) (*http.Server, error) {
	if !p.cfg.HTTP.HasValue() {
		return nil, nil
	}
	handler := web.HandlerWithin(web.Directory(p.directory), p.headroom)
	server, err := p.cfg.HTTP.Get().ToServer(ctx, host.GetExtensions(), p.set.TelemetrySettings, p.containPanics(handler))
	if err != nil {
		return nil, fmt.Errorf("'http': %w", err)
	}
	return server, nil
}

// headroom is how much memory the work on a report or a bundle may take.
func (p *profiler) headroom() int64 {
	return policy.Headroom(p.probe.Sample(time.Now()), p.probe.HeapGrowthBeforeGC())
}

// containPanics logs one error for all requests, where net/http would log one for each.
func (p *profiler) containPanics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			cause := recover()
			if cause == nil {
				return
			}
			if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
				p.recordPanic(jobHTTP, cause)
			}
			// A part of the answer may be sent, so the connection must break. net/http does that in silence.
			panic(http.ErrAbortHandler)
		}()
		next.ServeHTTP(w, r)
	})
}

// serve runs the server until ctx ends. It calls tried after its first try of the port.
func (p *profiler) serve(ctx context.Context, server *http.Server, tried func()) {
	defer tried()
	context.AfterFunc(ctx, func() {
		defer p.recoverPanic(jobHTTP)
		_ = server.Close() // A download must not hold up a reload.
	})
	listener := p.listen(ctx)
	tried()
	for {
		if listener != nil {
			if err := server.Serve(listener); ctx.Err() == nil {
				p.record(opHTTP, err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryEvery):
			listener = p.listen(ctx)
		}
	}
}

// listen returns nil if it fails. With TLS it reads the certificates from disk.
func (p *profiler) listen(ctx context.Context) net.Listener {
	defer p.watchForStall(jobHTTP)()
	listener, err := p.cfg.HTTP.Get().ToListener(ctx)
	p.record(opHTTP, err)
	if err != nil {
		return nil
	}
	return listener
}
