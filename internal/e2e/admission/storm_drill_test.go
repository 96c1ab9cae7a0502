// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package admission

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const limiterSettings = "{check_interval: 100ms, limit_mib: 425, spike_limit_mib: 75}"

// stockGuards are admission's peers.
var stockGuards = []guard{
	{"memory_limiter processor", "otelcol-limiters", `
processors: {memory_limiter: ` + limiterSettings + `}
service: {pipelines: {traces: {processors: [memory_limiter]}}}
`},
	{"memory_limiter extension", "otelcol-limiters", `
extensions: {memory_limiter: ` + limiterSettings + `}
receivers: {otlp: {protocols: {grpc: {middlewares: [{id: memory_limiter}]}, http: {middlewares: [{id: memory_limiter}]}}}}
service: {extensions: [memory_limiter]}
`},
}

var allGuards = append([]guard{withAdmission}, stockGuards...)

// report holds admission to a target, and only notes how a peer did.
func (with guard) report(table *rig.Table, what, measured, target string, met bool) {
	if with == withAdmission {
		table.Check(what, measured, target, met)
	} else {
		table.Note("  "+with.name, measured)
	}
}

// endStorm runs a storm, describes how it went, and stops the gateway.
func (g *gateway) endStorm(senders int, r request, limit time.Duration) (outcome string, whole bool) {
	defer g.Kill()
	began := time.Now()
	delivered := g.storm(senders, r, limit)
	if !g.Running() {
		return fmt.Sprintf("killed, %d delivered", delivered), false
	}
	return fmt.Sprintf("%d delivered in %.0f s, peak %d MiB", delivered, time.Since(began).Seconds(), g.PeakMiB()), delivered == senders
}

func TestDrillAdmissionStorm(t *testing.T) {
	const senders, runs = 1000, 10
	for _, tr := range allTransports {
		t.Run(tr.String(), func(t *testing.T) {
			r := newRequest(t, tr, ordinarySpans(largeBatch))
			table := rig.NewTable(t, fmt.Sprintf("%d clients with 3 MB each, %s", senders, tr))
			for run := range runs {
				outcome, whole := startGateway(t, withAdmission, "{}").endStorm(senders, r, 2*time.Minute)
				table.Check(fmt.Sprintf("admission, run %d", run+1), outcome, "all delivered", whole)
			}
			for _, with := range stockGuards {
				outcome, _ := startGateway(t, with, "{}").endStorm(senders, r, 2*time.Minute)
				table.Note(with.name, outcome)
			}
		})
	}
}

// The connections themselves take memory that no middleware can refuse.
func TestDrillAdmissionBreakingPoint(t *testing.T) {
	for _, tr := range []transport{httpGzip, grpcGzip} {
		t.Run(tr.protocol, func(t *testing.T) {
			r := newRequest(t, tr, ordinarySpans(largeBatch))
			table := rig.NewTable(t, fmt.Sprintf("Ever more clients with 3 MB each, for 30 s, %s", tr))
			for senders := 2000; senders <= 16000; senders *= 2 {
				outcome, _ := startGateway(t, withAdmission, "{}").endStorm(senders, r, 30*time.Second)
				table.Note(fmt.Sprintf("%d clients", senders), outcome)
				if strings.HasPrefix(outcome, "killed") {
					return
				}
			}
		})
	}
}

func TestDrillAdmissionMisleadingRequests(t *testing.T) {
	nearEmpty := ptrace.NewTraces()
	spans := nearEmpty.ResourceSpans().AppendEmpty().ScopeSpans().AppendEmpty().Spans()
	for range 100_000 {
		spans.AppendEmpty().SetName("s")
	}
	for _, tr := range []transport{httpGzip, grpcGzip} {
		t.Run(tr.protocol, func(t *testing.T) {
			table := rig.NewTable(t, fmt.Sprintf("Requests that mislead an estimate, %s", tr))
			// The three gateways take their tiny requests in the same minute.
			var gateways []*gateway
			var loads []*load
			for _, with := range allGuards {
				g := startGateway(t, with, "{}")
				gateways = append(gateways, g)
				loads = append(loads, g.startLoad(4, "tiny", newRequest(t, tr, ordinarySpans(1))))
			}
			time.Sleep(time.Minute)
			for _, l := range loads {
				l.stop()
			}
			for i, with := range allGuards {
				outcome, whole := gateways[i].endStorm(1000, newRequest(t, tr, ordinarySpans(largeBatch)), 2*time.Minute)
				with.report(table, fmt.Sprintf("1,000 large after %d tiny", loads[i].accepted.Load()), outcome, "all delivered", whole)
			}
			for _, with := range allGuards {
				outcome, whole := startGateway(t, with, "{}").endStorm(200, newRequest(t, tr, nearEmpty), 2*time.Minute)
				with.report(table, "200 with 100,000 near-empty spans", outcome, "all delivered", whole)
			}
		})
	}
}

func TestDrillAdmissionRealExporters(t *testing.T) {
	table := rig.NewTable(t, "A Collector with 10 otlp_grpc and 10 otlp_http exporters, each with 30 batches of 3 MB")
	for _, with := range allGuards {
		g := startGateway(t, with, "{}")
		e := g.exportFromCollector(t, 10, 30)
		outcome := fmt.Sprintf("%d of %d spans sent, %d dropped", e.sent, e.total, e.dropped)
		if g.Running() {
			outcome += fmt.Sprintf(", %d accepted, %d retries", g.metric("receiver_accepted_spans"), e.retries)
		} else {
			outcome = "killed, " + outcome
		}
		with.report(table, "admission", outcome, "none lost", g.Running() && e.sent == e.total)
		g.Kill()
	}
}

func TestDrillAdmissionDeadBackend(t *testing.T) {
	for _, tr := range []transport{httpGzip, grpcGzip} {
		t.Run(tr.protocol, func(t *testing.T) {
			table := rig.NewTable(t, fmt.Sprintf("A backend that is down for a minute, behind a queue without a bound; 50 clients, %s", tr))
			r := newRequest(t, tr, ordinarySpans(largeBatch))
			for _, with := range allGuards {
				b := newBackend(t)
				g := startGateway(t, with, b.overlay())
				l := g.startLoad(50, "", r)
				select {
				case <-g.Done():
					with.report(table, "alive", "killed", "alive", false)
					l.stop()
					continue
				case <-time.After(time.Minute):
				}
				forced := g.metric("admission_forced_gcs")
				queued := l.accepted.Load()
				b.up.Store(true)
				var drainedAt, resumedAt time.Time
				rig.Until(t, "the queue to drain and intake to resume", func() bool {
					if drainedAt.IsZero() && b.spans.Load() >= queued*largeBatch {
						drainedAt = time.Now()
					}
					if resumedAt.IsZero() && l.accepted.Load() > queued {
						resumedAt = time.Now()
					}
					return !g.Running() || (!drainedAt.IsZero() && !resumedAt.IsZero())
				})
				l.stop()
				if !g.Running() {
					with.report(table, "alive", "killed after the outage", "alive", false)
					continue
				}
				b.await(t, l.accepted.Load()*largeBatch)
				lag := resumedAt.Sub(drainedAt)
				outcome := fmt.Sprintf("peak %d MiB, all %d queued requests arrived, intake resumed %+.1f s from the drain", g.PeakMiB(), queued, lag.Seconds())
				with.report(table, "admission", outcome, "within 5 s", lag < 5*time.Second)
				if with == withAdmission {
					table.Note("collections that admission forced in the outage", fmt.Sprint(forced))
				}
				g.Kill()
			}
		})
	}
}
