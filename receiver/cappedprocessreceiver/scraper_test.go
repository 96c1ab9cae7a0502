// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/sourcetest"
)

func TestTheDefaultOutput(t *testing.T) {
	host := sourcetest.NewHost()
	host.Spawn(2, 1, "api", 64<<20)
	got := start(t, "max_processes: 1").on(host).next()

	require.Len(t, got.live, 3)
	assert.Equal(t, map[string]string{
		"process.pid": "2", "process.parent_pid": "1", nameKey: "api", "process.executable.path": "/bin/api",
		"process.command": "api", "process.command_line": "api", "process.owner": "root",
	}, got.pid(2).labels)
	shared := []string{"process.cpu.time/user", "process.cpu.time/system", "process.memory.usage", "process.memory.virtual"}
	if runtime.GOOS != "windows" {
		shared = append(shared, "process.cpu.time/wait")
	}
	assert.ElementsMatch(t, append([]string{"process.disk.io/read", "process.disk.io/write"}, shared...), slices.Collect(maps.Keys(got.pid(2).values)))
	for _, name := range []string{"init", "_other"} {
		assert.Equal(t, map[string]string{"bulkhead.rollup": "true", nameKey: name}, got.rollup(name).labels)
		assert.ElementsMatch(t, append([]string{"bulkhead.process.count"}, shared...), slices.Collect(maps.Keys(got.rollup(name).values)))
	}
}

func TestAnEndedSeriesIsSentOnceMoreUnlessMarkersAreOff(t *testing.T) {
	host := sourcetest.NewHost()
	p := host.Spawn(2, 1, "api", 64<<20)
	on, off := start(t, "{}").on(host), start(t, "stale_markers: false").on(host)
	before := on.next().pid(2)
	off.next()
	host.Reap(p)

	got := on.next()
	require.Len(t, got.ended, 1)
	assert.Equal(t, before.labels, got.ended[0].labels)
	assert.Less(t, got.ended[0].at, got.live[0].at)
	assert.Empty(t, on.next().ended)
	assert.Empty(t, off.next().ended)
}

func TestGroupingByContainerPodAndUnit(t *testing.T) {
	const pod = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
	container := strings.Repeat("ab", 32)
	host := sourcetest.NewHost()
	for pid := int32(2); pid < 6; pid++ {
		host.Spawn(pid, 1, "worker", 8<<20).Cgroup = fmt.Sprintf("0::/kubepods/pod%s/%s", pod, container)
	}
	host.Spawn(6, 1, "small", 4096).Cgroup = "0::/system.slice/api.service"
	got := start(t, "{max_processes: 2, group_by: [k8s.pod.uid, container.id, systemd.unit], always: {units: [api.service]}}").on(host).next()

	assert.Equal(t, "api.service", got.pid(6).labels["systemd.unit"])
	assert.NotContains(t, got.pid(6).labels, "container.id")
	assert.Equal(t, container, got.pid(2).labels["container.id"], "group_by enables its attributes")
	counts := map[string]float64{}
	for _, r := range got.rollups() {
		delete(r.labels, "bulkhead.rollup")
		counts[fmt.Sprint(r.labels)] = r.values["bulkhead.process.count"]
	}
	assert.Equal(t, map[string]float64{
		"map[]": 1,
		fmt.Sprintf("map[container.id:%s k8s.pod.uid:%s]", container, pod): 3,
		"map[container.id:_other k8s.pod.uid:_other systemd.unit:_other]":  0,
	}, counts)
}

func TestTelemetrySaysWhereEachProcessWent(t *testing.T) {
	host := sourcetest.NewHost()
	for i, name := range []string{"a", "a", "a", "a", "b", "c", "d", "d", "d", "d"} {
		host.Spawn(int32(2+i), 1, name, 8<<20)
	}
	host.Spawn(20, 1, "unreadable", 0).Fails["stat"] = assert.AnError
	h := start(t, "{max_processes: 2, max_groups: 1, always: {names: [a]}, exclude: {names: [d]}}").on(host)
	h.next()
	h.next()
	for placement, want := range map[string]int64{"seat": 2, "rollup": 2, "other": 3, "excluded": 4, "unread": 1} {
		assert.Equal(t, want, h.counted("processes", "placement", placement), placement)
	}
	assert.Equal(t, int64(2), h.counted("always_unseated"))
	assert.Equal(t, int64(2), h.counted("read_failures", "reason", "other"))
	assert.Positive(t, h.counted("skipped_reads"))
	assert.Len(t, h.warnings(), 2, "one for always and one for the read")

	assert.Zero(t, h.counted("seat_changes"))
	host.Reap(host.Processes[2])
	h.next()
	assert.Equal(t, int64(1), h.counted("seat_changes"))
}

func TestAnEntryOfAlwaysThatMatchesNothingIsNamed(t *testing.T) {
	for _, matchType := range []string{"strict", "regexp"} {
		host := sourcetest.NewHost()
		host.Spawn(2, 1, "api", 4096).Cgroup = "0::/system.slice/api.service"
		h := start(t, "always: {names: [api, backup, postgress], units: [api.service, db.service], match_type: %s}", matchType).on(host)
		h.next()
		backup := host.Spawn(3, 1, "backup", 4096)
		h.next()
		host.Reap(backup)
		h.next()

		for entry, want := range map[string]int64{"api": 0, "backup": 0, "postgress": 1, "api.service": 0, "db.service": 1} {
			assert.Equal(t, want, h.counted("always_unmatched", "entry", entry), entry)
		}
		require.Len(t, h.warnings(), 1)
		assert.Equal(t, []any{"backup", "postgress", "db.service"}, h.logs.All()[0].ContextMap()["entries"])
	}
}

func TestAPanicCostsTheScrapeAndOneError(t *testing.T) {
	host := sourcetest.NewHost()
	host.Spawn(2, 1, "api", 64<<20)
	h := start(t, "max_processes: 1").on(host)
	for range 2 {
		before := h.next()
		require.Equal(t, 2, before.processes())

		host.OnVisit = func(int32) { panic("a bug") }
		got := h.next()
		assert.Empty(t, got.live)
		assert.Len(t, got.ended, len(before.live))
		assert.Zero(t, h.next())
		host.OnVisit = nil
	}
	assert.Equal(t, 2, h.next().processes())

	require.Equal(t, 1, h.logs.Len())
	logged := h.logs.All()[0]
	assert.Equal(t, zap.ErrorLevel, logged.Level)
	assert.Equal(t, "panic: a bug", logged.ContextMap()["error"])
	assert.Contains(t, logged.ContextMap()["stack"], "scraper_test.go")
	assert.Equal(t, int64(4), h.counted("scrape_failures"))
	assert.Equal(t, slices.Repeat([]componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, 2), h.statuses)
}

func TestAPanicWhileTheMetricsAreBuiltCostsTheScrape(t *testing.T) {
	h := start(t, "{}").on(sourcetest.NewHost())
	h.emitter.metrics = nil
	assert.Zero(t, h.next())
	assert.Equal(t, 1, h.next().processes())

	h.emitter.metrics = nil
	assert.Zero(t, h.endSeries(t.Context()).DataPointCount())
	assert.Equal(t, int64(2), h.counted("scrape_failures"))
}

func TestAStalledScrapeIsReportedAndAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := sourcetest.NewHost()
		host.OnVisit = func(int32) { time.Sleep(time.Hour) }
		h := start(t, "{}").on(host)
		assert.Equal(t, 1, h.next().processes())
		assert.Equal(t, 1, h.logs.FilterMessageSnippet("does not return").Len())
		assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, h.statuses)
	})
}

// A controller that finds both a tick and the shutdown waiting may start one more scrape. That of Collector v0.160.0 did.
func TestAScrapeAfterAnAbandonedOneReadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := sourcetest.NewHost()
		disk := make(chan struct{})
		defer close(disk)
		host.OnVisit = func(int32) { <-disk }
		h := start(t, "{}").on(host)
		time.AfterFunc(time.Second, h.abandon)
		assert.Zero(t, h.next())
		assert.Zero(t, h.next())
		synctest.Wait()
		assert.Zero(t, h.logs.FilterLevelExact(zap.ErrorLevel).Len())
	})
}

func TestALateScrapeIsCountedAndResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := sourcetest.NewHost()
		for pid := int32(2); pid <= 200; pid++ {
			host.Spawn(pid, 1, "worker", 8<<20)
		}
		host.OnVisit = func(int32) { time.Sleep(time.Millisecond) }
		h := start(t, "{max_processes: 0, timeout: 10ms}").on(host)
		for _, want := range []int{64, 128, 192, 200} {
			assert.Equal(t, want, h.next().processes())
		}
		assert.Equal(t, int64(4), h.counted("scrape_timeouts"))
		assert.Len(t, h.warnings(), 1)
	})
}

func TestALateScrapeReachesThePipelineWithALiveContext(t *testing.T) {
	cfg, err := loadConfig("{timeout: 1ns, initial_delay: 0s}")
	require.NoError(t, err)
	arrived := make(chan error, 1)
	next, err := consumer.NewMetrics(func(ctx context.Context, md pmetric.Metrics) error {
		assert.Positive(t, md.DataPointCount())
		arrived <- ctx.Err()
		return nil
	})
	require.NoError(t, err)
	r, err := NewFactory().CreateMetrics(t.Context(), receivertest.NewNopSettings(metadata.Type), cfg, next)
	require.NoError(t, err)
	require.NoError(t, r.Start(t.Context(), componenttest.NewNopHost()))
	assert.NoError(t, <-arrived)
	require.NoError(t, r.Shutdown(t.Context()))
}
