// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

func TestAReloadThatEndsTheCollectorIsADeath(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	own := rig.Endpoint(t)
	for name, c := range map[string]struct{ before, after, logged string }{
		"bad YAML":        {"{}", "receivers: [", "failed to get config"},
		"a bad value":     {"{}", "extensions: {selfprofiler: {interval: 0s}}", "invalid configuration"},
		"a port is taken": {"{}", fmt.Sprintf("receivers: {otlp: {protocols: {http: {endpoint: %q}}}}", taken.Addr()), "cannot start pipelines"},
		// Without the hour's delay, a routine export could take the last logs and leave the shutdown nothing to fail on.
		"the old config cannot stop, as it logs to its own receiver": {fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
service:
  pipelines: {logs: {receivers: [otlp], exporters: [otlp_http]}}
  telemetry: {logs: {processors: [{batch: {schedule_delay: 3600000, exporter: {otlp: {endpoint: "http://%[1]s", protocol: http/protobuf}}}}]}}
`, own), "", "failed to shutdown the retiring config"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			good := rig.Setup{Config: fmt.Sprintf(`
extensions: {%s}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {otlp_http: {endpoint: %q}}
service: {extensions: [selfprofiler], pipelines: {traces: {receivers: [otlp], exporters: [otlp_http]}}}
`, profiler(dir, ""), rig.Endpoint(t), rig.NewSink(t).URL)}
			setup, edit := editable(t, good, c.before)
			collector := setup.Start(t)
			// By its first reading of its metrics, the collector listens for the signal.
			awaitMetrics(t, dir, func(m *profilestore.Metrics) bool { return !m.Read.IsZero() })
			if c.after != "" {
				edit(c.after)
			}
			collector.Signal(syscall.SIGHUP)
			require.Error(t, collector.Wait())
			require.Contains(t, collector.Log(), c.logged)
			assert.Equal(t, profilestore.FailedReload, onlyRun(t, dir).Outcome)

			next := good.Start(t)
			next.WaitLog(diedLine)
			assert.Equal(t, 1.0, counter(next, "previous_run", "outcome", "failed_reload"))
			next.Reload()
			next.Stop()
			assert.Equal(t, profilestore.Clean, runsIn(t, dir)[0].Outcome)
		})
	}
}

func TestAReloadThatRemovesTheExtensionHasNotFailed(t *testing.T) {
	dir := t.TempDir()
	setup, edit := editable(t, profiled(t, dir, ""), "{}")
	c := setup.Start(t)
	edit("service: {extensions: []}")
	c.Reload()
	rig.Until(t, "the end of the reload", func() bool { return !onlyRun(t, dir).Reloading })
	c.Stop()
	assert.Equal(t, profilestore.Clean, onlyRun(t, dir).Outcome)
}
