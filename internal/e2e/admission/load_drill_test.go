// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package admission

import (
	"bytes"
	"context"
	"fmt"
	"io"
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
					g.offer(10, time.Second, "quiet", small)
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

// Two gateways take the same requests in turn, so that both meet the same machine. Nothing follows the receiver, which is the worst case for a ratio.
func TestDrillAdmissionCost(t *testing.T) {
	const pairs, requests, spans = 5, 1000, 512
	table := rig.NewTable(t, fmt.Sprintf("CPU for a span with admission, against none: median and range of %d pairs of gateways", pairs))
	for _, tr := range []transport{httpGzip, {"http", ""}, grpcGzip, {"grpc", ""}} {
		r := newRequest(t, tr, ordinarySpans(spans))
		var more []float64
		refused := 0
		for range pairs {
			guarded := startGateway(t, withAdmission, "{}")
			plain := startGateway(t, guard{binary: withAdmission.binary}, "{}")
			clients := []*client{guarded.newClient(tr.protocol, "a"), plain.newClient(tr.protocol, "a")}
			send := func(n int) {
				for i := range 2 * n {
					require.True(t, clients[i%2].try(t.Context(), r).accepted)
				}
			}
			send(requests / 10)
			guardedBefore, plainBefore := guarded.CPU(), plain.CPU()
			send(requests)
			more = append(more, 100*(float64(guarded.CPU()-guardedBefore)/float64(plain.CPU()-plainBefore)-1))
			refused += guarded.metric("admission_refused")
			guarded.Kill()
			plain.Kill()
		}
		slices.Sort(more)
		table.Compare(tr.String(), fmt.Sprintf("%+.1f%% (%+.1f to %+.1f)", more[pairs/2], more[0], more[pairs-1]), "2%", more[pairs/2] <= 2)
		table.Check("  refusals", fmt.Sprint(refused), "0", refused == 0)
	}
}
