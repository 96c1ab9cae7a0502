// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package admission

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// offer starts so many requests a second, whatever becomes of the earlier ones. It returns how many were sent and accepted.
func (g *gateway) offer(perSecond float64, length time.Duration, tenant string, r request) (sent int, accepted int64) {
	// Each request in flight has a connection of its own. The newest idle one is used again.
	var mu sync.Mutex
	var idle []*client
	var count atomic.Int64
	var all sync.WaitGroup
	began := time.Now()
	for ; sent < int(perSecond*length.Seconds()) && g.Running(); sent++ {
		time.Sleep(time.Until(began.Add(time.Duration(float64(sent) / perSecond * float64(time.Second)))))
		mu.Lock()
		if len(idle) == 0 {
			idle = append(idle, g.newClient(r.protocol, tenant))
		}
		c := idle[len(idle)-1]
		idle = idle[:len(idle)-1]
		mu.Unlock()
		all.Go(func() {
			if c.try(g.ctx, r).accepted {
				count.Add(1)
			}
			mu.Lock()
			defer mu.Unlock()
			idle = append(idle, c)
		})
	}
	all.Wait()
	for _, c := range idle {
		c.http.CloseIdleConnections()
	}
	return sent, count.Load()
}

// The gateway gets one core, so that the clients have the other. The rounds alternate, as the machine's speed drifts.
func TestDrillAdmissionOverload(t *testing.T) {
	const rounds, length = 3, 15 * time.Second
	for _, tr := range []transport{httpGzip, grpcGzip} {
		t.Run(tr.protocol, func(t *testing.T) {
			table := rig.NewTable(t, fmt.Sprintf("Ten times the load that a gateway carries, in 3 MB requests, %s", tr))
			r := newRequest(t, tr, ordinarySpans(largeBatch))
			for _, with := range allGuards {
				g := startGateway(t, with, "{}", "GOMAXPROCS=1")
				var unloaded, overloaded float64
				for round := 0; round < rounds && g.Running(); round++ {
					l := g.startLoad(2, "", r)
					time.Sleep(length / 2)
					rate := float64(l.accepted.Load()) / (length / 2).Seconds()
					l.stop()
					began := time.Now()
					_, accepted := g.offer(10*rate, length, "", r)
					unloaded += rate / rounds
					overloaded += float64(accepted) / time.Since(began).Seconds() / rounds
				}
				outcome := "killed"
				if g.Running() {
					outcome = fmt.Sprintf("%.1f of %.1f requests a second, %.0f%%", overloaded, unloaded, 100*overloaded/unloaded)
				}
				with.report(table, "admission", outcome, "80%", g.Running() && overloaded >= 0.8*unloaded)
				g.Kill()
			}
		})
	}
}

// stall sends half of the request and then nothing, and begins again whenever it is refused.
func (c *client) stall(ctx context.Context, r request) {
	for again := true; again; {
		try, cancel := context.WithCancel(ctx)
		silence, end := io.Pipe()
		context.AfterFunc(try, func() { end.CloseWithError(context.Canceled) })
		a := c.post(try, r, struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(r.body[:len(r.body)/2]), silence), silence})
		cancel()
		again = a.pause(ctx)
	}
}

func TestDrillAdmissionFairness(t *testing.T) {
	const length = 20 * time.Second
	for _, tr := range []transport{httpGzip, grpcGzip} {
		t.Run(tr.protocol, func(t *testing.T) {
			table := rig.NewTable(t, fmt.Sprintf("A quiet sender's first tries, at 10 small requests a second, %s", tr))
			large := newRequest(t, tr, ordinarySpans(largeBatch))
			small := newRequest(t, tr, ordinarySpans(10))
			for _, scene := range []struct {
				name           string
				flood, stalled int
				// stallers is the number of senders that the stalled uploads belong to.
				stallers int
			}{
				{"beside a flood of 200 clients", 200, 0, 0},
				{"beside 200 stalled uploads of one sender", 0, 200, 1},
				{"beside both, the uploads from 200 senders", 200, 200, 200},
			} {
				for _, with := range allGuards {
					g := startGateway(t, with, "{}")
					// All have been working before the trouble begins.
					g.offer(10, 2*time.Second, "quiet", small)
					for i := range scene.stallers {
						g.offer(1, time.Second, fmt.Sprint("stalled-", i), small)
					}
					ctx, cancel := context.WithCancel(g.ctx)
					var stalls sync.WaitGroup
					for i := range scene.stalled {
						stalls.Go(func() { g.newClient(tr.protocol, fmt.Sprint("stalled-", i%scene.stallers)).stall(ctx, large) })
					}
					flood := g.startLoad(scene.flood, "loud", large)
					sent, accepted := g.offer(10, length, "quiet", small)
					outcome := fmt.Sprintf("%d of %d; %d of the flood", accepted, sent, flood.accepted.Load())
					if !g.Running() {
						outcome = "killed"
					}
					with.report(table, scene.name, outcome, "99%", g.Running() && 100*accepted >= 99*int64(sent))
					g.Kill()
					cancel()
					stalls.Wait()
					flood.stop()
				}
			}
		})
	}
}

// slowBody sends its second half after a delay, as over a long network path.
type slowBody struct {
	first, second io.Reader
	delay         time.Duration
}

func (b *slowBody) Read(p []byte) (int, error) {
	if n, _ := b.first.Read(p); n > 0 {
		return n, nil
	}
	time.Sleep(b.delay)
	b.delay = 0
	return b.second.Read(p)
}

func TestDrillAdmissionDistantClients(t *testing.T) {
	const senders, requests, every = 100, 6, 1600 * time.Millisecond
	table := rig.NewTable(t, "First tries of 100 senders that together send 60 batches of 512 spans a second")
	for _, tc := range []struct {
		transport
		upload time.Duration
	}{{httpGzip, 300 * time.Millisecond}, {grpcGzip, 300 * time.Millisecond}, {transport{"http", "zstd"}, 100 * time.Millisecond}} {
		g := startGateway(t, withAdmission, "{}")
		r := newRequest(t, tc.transport, ordinarySpans(512))
		var accepted atomic.Int64
		var all sync.WaitGroup
		for i := range senders * requests {
			time.Sleep(every / senders)
			all.Go(func() {
				c := g.newClient(r.protocol, fmt.Sprint(i%senders))
				defer c.http.CloseIdleConnections()
				half := len(r.body) / 2
				if c.post(g.ctx, r, &slowBody{bytes.NewReader(r.body[:half]), bytes.NewReader(r.body[half:]), tc.upload}).accepted {
					accepted.Add(1)
				}
			})
		}
		all.Wait()
		table.Check(fmt.Sprintf("%s, %v for an upload", tc.transport, tc.upload), fmt.Sprintf("%d of %d", accepted.Load(), senders*requests), "all", accepted.Load() == senders*requests)
		g.Kill()
	}
}

func TestDrillAdmissionCost(t *testing.T) {
	const pairs = 5
	discard := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer discard.Close()
	forward := fmt.Sprintf("exporters: {otlp_http: {endpoint: %q}}\nservice: {pipelines: {traces: {exporters: [otlp_http]}}}", discard.URL)

	table := rig.NewTable(t, fmt.Sprintf("CPU for a span with admission, against none: median and range of %d pairs of gateways", pairs))
	for _, tc := range []struct {
		transport
		exporter, overlay string
	}{
		{httpGzip, "otlp_http", forward},
		{grpcGzip, "otlp_http", forward},
		{httpGzip, "nop", "{}"},
		{transport{"http", ""}, "nop", "{}"},
		{grpcGzip, "nop", "{}"},
		{transport{"grpc", ""}, "nop", "{}"},
	} {
		r := newRequest(t, tc.transport, ordinarySpans(512))
		var more []float64
		for range pairs {
			more = append(more, extraCPUPercent(t, r, tc.overlay))
		}
		slices.Sort(more)
		median := more[pairs/2]
		table.Compare(fmt.Sprintf("%s, into %s", tc.transport, tc.exporter), fmt.Sprintf("%+.1f%% (%+.1f to %+.1f)", median, more[0], more[pairs-1]), "2%", median <= 2)
	}
}

// extraCPUPercent has two gateways take the same requests in turn, so that both meet the same machine. None may be refused.
func extraCPUPercent(t *testing.T, r request, overlay string) float64 {
	const requests = 1000
	guarded := startGateway(t, withAdmission, overlay)
	defer guarded.Kill()
	plain := startGateway(t, guard{binary: withAdmission.binary}, overlay)
	defer plain.Kill()
	clients := []*client{guarded.newClient(r.protocol, "a"), plain.newClient(r.protocol, "a")}
	send := func(n int) {
		for i := range 2 * n {
			require.True(t, clients[i%2].try(t.Context(), r).accepted)
		}
	}
	send(requests / 10)
	guardedBefore := guarded.CPU()
	plainBefore := plain.CPU()
	send(requests)
	return 100 * (float64(guarded.CPU()-guardedBefore)/float64(plain.CPU()-plainBefore) - 1)
}
