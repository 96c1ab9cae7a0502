// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"go.opentelemetry.io/collector/component"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/web"
)

// Dependencies has the authenticator start before the server and stop after it.
func (p *profiler) Dependencies() []component.ID {
	if !p.cfg.HTTP.HasValue() || !p.cfg.HTTP.Get().Auth.HasValue() {
		return nil
	}
	return []component.ID{p.cfg.HTTP.Get().Auth.Get().Config.AuthenticatorID}
}

// startServer serves until running ends. The port is open when it returns, if it is free.
func (p *profiler) startServer(ctx, running context.Context, host component.Host) error {
	if !p.cfg.HTTP.HasValue() {
		return nil
	}
	server, err := p.cfg.HTTP.Get().ToServer(ctx, host.GetExtensions(), p.set.TelemetrySettings, web.Handler(web.Directory(p.directory)))
	if err != nil {
		return fmt.Errorf("'http': %w", err)
	}
	listener := p.listen(ctx)
	p.jobs.Go(func() { p.serve(running, server, listener) })
	p.jobs.Go(func() {
		<-running.Done()
		_ = server.Close() // A download must not hold up a reload.
	})
	return nil
}

// listen returns nil if it fails.
func (p *profiler) listen(ctx context.Context) net.Listener {
	listener, err := p.cfg.HTTP.Get().ToListener(ctx)
	if p.health.record(opHTTP, err); err != nil {
		return nil
	}
	return listener
}

func (p *profiler) serve(ctx context.Context, server *http.Server, listener net.Listener) {
	for {
		if listener != nil {
			if err := server.Serve(listener); ctx.Err() == nil {
				p.health.record(opHTTP, err)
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
