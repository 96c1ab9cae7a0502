// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package admission

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const killAtMiB = 512

// guard is what keeps a gateway within its memory: its overlay, and the collector that has it.
type guard struct{ name, binary, overlay string }

var withAdmission = guard{"admission", "otelcol-bulkhead", `
extensions: {admission: {memory: {assumed_limit_mib: 512}, sender: {header: x-tenant}}}
receivers: {otlp: {protocols: {grpc: {middlewares: [{id: admission}]}, http: {middlewares: [{id: admission}]}}}}
service: {extensions: [admission]}
`}

// gateway is a collector that is killed at killAtMiB of RSS. Its context ends with it.
type gateway struct {
	*rig.Collector
	ctx        context.Context
	grpc, http string
}

// startGateway passes traces from OTLP to nowhere, unless the overlay says otherwise.
func startGateway(t *testing.T, with guard, overlay string, env ...string) *gateway {
	g := &gateway{grpc: rig.Endpoint(t), http: rig.Endpoint(t)}
	g.Collector = rig.Setup{
		Binary: rig.Binary(t, with.binary),
		Env:    append([]string{"GOMEMLIMIT=340MiB"}, env...),
		Config: fmt.Sprintf(`
receivers: {otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}}
exporters: {nop: {}}
service: {pipelines: {traces: {receivers: [otlp], exporters: [nop]}}}
`, g.grpc, g.http),
		Overlay: with.overlay,
		Args:    []string{"--config", rig.WriteFile(t, "test.yaml", overlay)},
	}.Start(t)
	g.KillAtRSS(killAtMiB << 20)

	ctx, cancel := context.WithCancel(t.Context())
	g.ctx = ctx
	go func() {
		<-g.Done()
		cancel()
	}()
	return g
}

func (g *gateway) metric(name string, labels ...string) int {
	return int(g.Telemetry().Select("otelcol_"+name, labels...).Sum())
}

// storm has so many senders each deliver the request once, all beginning together. It returns how many succeeded.
func (g *gateway) storm(senders int, r request, limit time.Duration) int {
	ctx, cancel := context.WithTimeout(g.ctx, limit)
	defer cancel()
	var delivered atomic.Int64
	var all sync.WaitGroup
	for i := range senders {
		all.Go(func() {
			c := g.newClient(r.protocol, fmt.Sprintf("agent-%d", i))
			defer c.http.CloseIdleConnections()
			if c.deliver(ctx, r) {
				delivered.Add(1)
			}
		})
	}
	all.Wait()
	return int(delivered.Load())
}

// load is clients of one tenant that each send a request again and again.
type load struct {
	accepted atomic.Int64
	// stop lets each client finish its present try, and waits for that.
	stop func()
}

func (g *gateway) startLoad(clients int, tenant string, r request) *load {
	ctx, cancel := context.WithTimeout(g.ctx, 5*time.Minute)
	var all sync.WaitGroup
	l := &load{stop: func() {
		cancel()
		all.Wait()
	}}
	for range clients {
		all.Go(func() {
			c := g.newClient(r.protocol, tenant)
			defer c.http.CloseIdleConnections()
			for ctx.Err() == nil {
				if a := c.try(g.ctx, r); a.accepted {
					l.accepted.Add(1)
				} else {
					a.pause(ctx)
				}
			}
		})
	}
	return l
}
