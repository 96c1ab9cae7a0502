// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// The processors' share comes from a CPU profile. A collector without them is no
// yardstick: its heap is far smaller, so it collects garbage far more often.
func TestSoakReplay(t *testing.T) {
	const (
		processes = 47231
		hosts     = 50
		interval  = 15 * time.Second
		warmUp    = 2
		scrapes   = 12
		length    = scrapes * interval
	)
	endpoint, debug := rig.Endpoint(t), rig.Endpoint(t)
	c := rig.Setup{Config: rig.Example(t, "host.yaml"), Overlay: fmt.Sprintf(`
extensions: {pprof: {endpoint: %q}}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
processors: {ringclassifier: {state: {max_entries: 60000}}}
exporters: {nop: {}}
service:
  extensions: [pprof]
  pipelines: {metrics: {receivers: [otlp], processors: [ringclassifier, routingfilter], exporters: [nop]}}
`, debug, endpoint)}.Start(t)

	// The points carry past times. The first scrape is ten minutes before the others, so min_dwell has passed by then.
	began := time.Now().Add(-time.Hour)
	send := func(elapsed time.Duration) {
		for host := range hosts {
			require.NoError(t, rig.SendMetrics(endpoint, madeUpScrape(host, (processes+host)/hosts, began, elapsed)))
		}
	}
	send(interval)
	elapsed := 10 * time.Minute
	for range warmUp {
		elapsed += interval
		send(elapsed)
	}

	var p *profile.Profile
	profiled := make(chan error, 1)
	cpuBefore := c.CPU()
	go func() {
		var err error
		p, err = cpuProfile(debug, length)
		profiled <- err
	}()
	tick := time.Tick(interval)
	for range scrapes {
		elapsed += interval
		send(elapsed)
		<-tick
	}
	require.NoError(t, <-profiled)
	spent := c.CPU() - cpuBefore

	telemetry := c.Telemetry()
	require.Equal(t, float64(processes), telemetry.Select("otelcol_processor_ringclassifier_processes").Sum())
	require.Positive(t, telemetry.Select("otelcol_processor_routingfilter_items", "rule", "idle-detail").Sum())
	ours := cpuUnder(p, `bulkhead-otel|processorhelper`)
	require.Positive(t, ours)
	share := func(d time.Duration) string { return fmt.Sprintf("%.2f%%", 100*d.Seconds()/length.Seconds()) }
	table := rig.NewTable(t, fmt.Sprintf("%d processes every %s, share of a core", processes, interval))
	table.Compare("ringclassifier and routingfilter", share(ours), "under 3%", ours*100 < length*3)
	table.Note("background garbage collection, for the whole collector", share(cpuUnder(p, `gcBgMarkWorker|bgsweep`)))
	table.Note("the whole collector, by the profile", share(cpuUnder(p, ``)))
	table.Note("the whole collector, by its CPU clock", share(spent))
}

func cpuProfile(endpoint string, length time.Duration) (*profile.Profile, error) {
	resp, err := http.Get(fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", endpoint, length.Seconds()))
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	return profile.Parse(resp.Body)
}

// cpuUnder adds up the samples that have a matching function anywhere on their stack.
func cpuUnder(p *profile.Profile, function string) (sum time.Duration) {
	pattern := regexp.MustCompile(function)
	matches := func(l *profile.Location) bool {
		return slices.ContainsFunc(l.Line, func(line profile.Line) bool { return pattern.MatchString(line.Function.Name) })
	}
	for _, s := range p.Sample {
		if slices.ContainsFunc(s.Location, matches) {
			sum += time.Duration(s.Value[1])
		}
	}
	return sum
}
