// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// spans makes n spans, named for the numbers from first on.
func spans(first, n int) ptrace.Traces {
	td := ptrace.NewTraces()
	rs := td.ResourceSpans().AppendEmpty()
	rs.Resource().Attributes().PutStr("service.name", "shop")
	list := rs.ScopeSpans().AppendEmpty().Spans()
	for i := range n {
		span := list.AppendEmpty()
		span.SetName(fmt.Sprintf("GET /orders/%012d", first+i))
		span.SetEndTimestamp(1e6)
		span.Attributes().PutStr("http.request.method", "GET")
		span.Attributes().PutInt("http.response.status_code", 200)
	}
	return td
}

func TestTheLastHeapProfileBeforeAKillShowsSpanMetricsLeaking(t *testing.T) {
	const limitMiB = 320
	dir, otlp := t.TempDir(), rig.Endpoint(t)
	setup := rig.Setup{Config: config(otlp, profiler(dir, assumedLimit(limitMiB)), "selfprofiler"), Overlay: `
connectors: {span_metrics: {metrics_flush_interval: 1h}}
service:
  pipelines:
    traces: {exporters: [span_metrics]}
    metrics: {receivers: [span_metrics], exporters: [nop]}
`}
	c := setup.Start(t)
	c.KillAtRSS(limitMiB * mib)
	for sent := 0; c.Running(); sent += 500 {
		require.Less(t, sent, 5_000_000, "the collector did not leak")
		if rig.SendTraces(otlp, spans(sent, 500)) != nil {
			require.ErrorContains(t, c.Wait(), "killed")
		}
	}
	assert.Equal(t, profilestore.LikelyOOM, onlyRun(t, dir).Outcome)

	top := rig.Output(t, exec.Command("go", "tool", "pprof", "-top", "-cum", lastHeapFile(t, dir)))
	row := regexp.MustCompile(`([\d.]+)% +\S*spanmetricsconnector\.`).FindStringSubmatch(top)
	require.NotNil(t, row, top)
	share, err := strconv.ParseFloat(row[1], 64)
	require.NoError(t, err)
	assert.Greater(t, share, 75.0, top)
	t.Logf("span_metrics holds %.1f%% of the heap", share)

	next := setup.Start(t)
	next.WaitLog(diedLine)
	assert.Regexp(t, `"outcome": "likely_oom".*"suspects": "span_metrics.*go tool pprof`, next.Log())
}

func TestAPanicIsACrashWithItsTraceback(t *testing.T) {
	dir := t.TempDir()
	require.Error(t, leaking(t, dir, "", "mode: panic").Launch(t).Wait())
	run := onlyRun(t, dir)
	assert.Equal(t, profilestore.Crashed, run.Outcome)
	assert.Contains(t, run.Traceback, "panic: the leak extension panics on purpose")
	assert.Regexp(t, `leakextension\S*/leak.go`, run.Traceback)

	next := profiled(t, dir, "").Start(t)
	next.WaitLog(diedLine)
	assert.Contains(t, next.Log(), "panics on purpose")
	assert.Regexp(t, `It failed in leakextension\S+ \(leak extension\)`, next.Log())
}

func TestAKillAtLowMemoryIsKilledAndIsLoggedOnce(t *testing.T) {
	dir := t.TempDir()
	setup := profiled(t, dir, assumedLimit(2048))
	first := setup.Start(t)
	assert.Equal(t, profilestore.Running, awaitSnapshot(t, dir, first, profilestore.TriggerStart, profilestore.Heap).Outcome)
	first.Kill()
	assert.Equal(t, profilestore.Killed, onlyRun(t, dir).Outcome)

	second := setup.Start(t)
	second.WaitLog(diedLine)
	assert.Equal(t, 1.0, counter(second, "previous_run", "outcome", "killed"))
	second.Stop()

	third := setup.Start(t)
	rig.Until(t, "the previous run's outcome", func() bool { return counter(third, "previous_run", "outcome", "clean") == 1 })
	third.Stop()
	assert.NotContains(t, third.Log(), diedLine)
}

func TestNoConfigValueOrVariableIsStored(t *testing.T) {
	const secret = "synthetic-secret-7f3a"
	dir := t.TempDir()
	setup := profiled(t, dir, quickCPU+", interval: 100ms, profiles: [heap, goroutine, cpu, block, mutex, threadcreate]")
	setup.Env = []string{"TOKEN=" + secret}
	setup.Overlay = `receivers: {otlp: {protocols: {http: {response_headers: {x-token: "${env:TOKEN}", x-other: ` + secret + `}}}}}`
	c := setup.Start(t)
	awaitSnapshot(t, dir, c, profilestore.TriggerInterval, profilestore.CPU)
	c.Signal(syscall.SIGQUIT)
	require.Error(t, c.Wait())

	files, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	require.NoError(t, err)
	require.Greater(t, len(files), 10)
	for _, name := range files {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		if filepath.Ext(name) == ".gz" {
			p, err := profile.ParseData(data)
			require.NoError(t, err, name)
			data = []byte(p.String())
		}
		assert.NotContains(t, string(data), secret, name)
	}
}

// BulkheadUncleanExit ends by the run's age, so a reload must not restart that.
func TestAReloadKeepsTheRunsAgeAndThePreviousOutcome(t *testing.T) {
	dir := t.TempDir()
	killedRun(t, dir)
	c := profiled(t, dir, "").Start(t)
	c.WaitLog(diedLine)
	rig.Until(t, "the collector to be a second old", func() bool { return c.Telemetry().Select("otelcol_process_uptime").Sum() > 1 })
	age, size := counter(c, "run_age"), counter(c, "store_size")
	c.Reload()
	after := c.Telemetry()
	assert.Greater(t, after.Select("otelcol_selfprofiler_run_age").Sum(), max(age, after.Select("otelcol_process_uptime").Sum()))
	assert.Equal(t, 1.0, after.Select("otelcol_selfprofiler_previous_run", "outcome", "killed").Sum())
	assert.GreaterOrEqual(t, after.Select("otelcol_selfprofiler_store_size").Sum(), size)
}
