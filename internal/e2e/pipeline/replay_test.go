// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// The two processors' cost is the CPU of a collector with them, less that of one without, on the same data.
func TestSoakReplay(t *testing.T) {
	const processes, hosts, interval, warmUp, scrapes = 47231, 50, 15 * time.Second, 2, 12
	start := func(processors string) (*rig.Collector, string) {
		endpoint := rig.Endpoint(t)
		return rig.Setup{Config: rig.Example(t, "host.yaml"), Overlay: fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
processors: {ringclassifier: {state: {max_entries: 60000}}}
exporters: {nop: {}}
service:
  extensions: []
  pipelines: {metrics: {receivers: [otlp], processors: [%s], exporters: [nop]}}
`, endpoint, processors)}.Start(t), endpoint
	}
	with, withEndpoint := start("ringclassifier, routingfilter")
	without, withoutEndpoint := start("")

	var spentWith, spentWithout time.Duration
	// The points are dated back, so that rings have moved past min_dwell by the end.
	began, tick := time.Now().Add(-time.Hour), time.Tick(interval)
	for scrape := range warmUp + scrapes {
		if scrape == warmUp {
			spentWith, spentWithout = -with.CPU(), -without.CPU()
		}
		elapsed := time.Duration(scrape+1) * interval
		if scrape > 0 {
			elapsed += 10 * time.Minute
		}
		for host := range hosts {
			md := madeUpScrape(host, (processes+host)/hosts, began, elapsed)
			require.NoError(t, rig.SendMetrics(withEndpoint, md))
			require.NoError(t, rig.SendMetrics(withoutEndpoint, md))
		}
		<-tick
	}
	spentWith, spentWithout = spentWith+with.CPU(), spentWithout+without.CPU()

	telemetry := with.Telemetry()
	require.Equal(t, float64(processes), telemetry.Select("otelcol_processor_ringclassifier_processes").Sum())
	require.Positive(t, telemetry.Select("otelcol_processor_routingfilter_items", "rule", "idle-detail").Sum())
	percent := func(d time.Duration) float64 { return 100 * d.Seconds() / (scrapes * interval).Seconds() }
	table := rig.NewTable(t, fmt.Sprintf("%d processes every %s, share of a core", processes, interval))
	table.Note("receiving alone", fmt.Sprintf("%.2f%%", percent(spentWithout)))
	table.Compare("ringclassifier and routingfilter", fmt.Sprintf("%.2f%%", percent(spentWith-spentWithout)), "under 3%", percent(spentWith-spentWithout) < 3)
}
