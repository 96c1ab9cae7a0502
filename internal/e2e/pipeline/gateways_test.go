// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// classifier is a collector that gives rings to what it is sent.
type classifier struct {
	setup      rig.Setup
	grpc, http string
	sink       *rig.Sink
	*rig.Collector
}

func startClassifier(t *testing.T) *classifier {
	c := &classifier{grpc: rig.Endpoint(t), http: rig.Endpoint(t), sink: rig.NewSink(t)}
	c.setup = rig.Setup{Binary: rig.Binary(t, "otelcol-next"), Dir: t.TempDir(), Config: fmt.Sprintf(`
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}
processors:
  ringclassifier:
    state: {path: rings.db}
    rules:
      - {name: too-wide, ring: 0, budget: 5, conditions: ['IsMatch(resource.attributes["process.executable.name"], "^program-1.$")']}
    rings: {ring_1: {budget: 15}, ring_2: {budget: 40}}
exporters: {otlp_http: %s}
service: {pipelines: {metrics: {receivers: [otlp], processors: [ringclassifier], exporters: [otlp_http]}}}
`, c.grpc, c.http, sinkExporter(c.sink.URL))}
	c.Collector = c.setup.Start(t)
	return c
}

func TestDrillGatewaysGiveTheRingsOfOneCollector(t *testing.T) {
	const hosts, processes, scrapes, restartAt = 16, 200, 40, 25
	single := startClassifier(t)
	gateways := []*classifier{startClassifier(t), startClassifier(t)}
	front := rig.Endpoint(t)
	rig.Setup{Binary: rig.Binary(t, "otelcol-next"), Config: fmt.Sprintf(`
receivers:
  otlp: {protocols: {http: {endpoint: %q}}}
exporters:
  load_balancing:
    routing_key: attributes
    routing_attributes: [host.name]
    protocol: {otlp: {tls: {insecure: true}, retry_on_failure: {initial_interval: 200ms}}}
    resolver: {static: {hostnames: [%q, %q]}}
service: {pipelines: {metrics: {receivers: [otlp], exporters: [load_balancing]}}}
`, front, gateways[0].grpc, gateways[1].grpc)}.Start(t)

	var differBefore, differAfter int
	var shares [2]int
	var want, got map[identity]int64
	start := time.Now().Add(-time.Hour)
	for scrape := range scrapes {
		if scrape == restartAt {
			gateways[0].Stop()
			gateways[0].Collector = gateways[0].setup.Start(t)
		}
		for host := range hosts {
			md := madeUpScrape(host, processes, start, time.Duration(scrape+1)*time.Minute)
			require.NoError(t, rig.SendMetrics(single.http, md))
			require.NoError(t, rig.SendMetrics(front, md))
		}
		want = ringsOf(single.sink.Metrics.Drain()...)
		require.Len(t, want, hosts*processes)
		got = map[identity]int64{}
		shares = [2]int{}
		// load_balancing has a queue for each gateway, so it answers before they have the data.
		rig.Until(t, "the whole scrape to pass the gateways", func() bool {
			for i, g := range gateways {
				part := ringsOf(g.sink.Metrics.Drain()...)
				shares[i] += len(part) / processes
				maps.Copy(got, part)
			}
			return len(got) == len(want)
		})
		for id, ring := range want {
			if got[id] == ring {
				continue
			}
			if scrape < restartAt {
				differBefore++
			} else {
				differAfter++
			}
		}
	}

	used := slices.Compact(slices.Sorted(maps.Values(want)))
	table := rig.NewTable(t, fmt.Sprintf("%d hosts of %d processes, %d scrapes, through load_balancing", hosts, processes, scrapes))
	table.Check("hosts on each gateway", fmt.Sprint(shares), "some on each", min(shares[0], shares[1]) > 0)
	table.Check("rings in use", fmt.Sprint(used), "at least 5", len(used) >= 5)
	table.Check("rings that differ from one collector's", fmt.Sprint(differBefore), "0", differBefore == 0)
	table.Check("the same, after a gateway restarts", fmt.Sprint(differAfter), "0", differAfter == 0)
}
