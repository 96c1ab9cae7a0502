// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/sourcetest"
)

// startReceiver returns after the first scrape. It must run in a synctest bubble.
func startReceiver(t *testing.T, config string, src source.Source, next consumer.Metrics) (receiver.Metrics, *observer.ObservedLogs) {
	cfg, err := loadConfig("initial_delay: 0s\nmax_processes: 1\n" + config)
	require.NoError(t, err)
	core, logs := observer.New(zap.InfoLevel)
	set := receivertest.NewNopSettings(metadata.Type)
	set.Logger = zap.New(core)
	r, err := NewFactory().CreateMetrics(t.Context(), set, cfg, next)
	require.NoError(t, err)
	r.(*processReceiver).scraper.scanner.source = src
	require.NoError(t, r.Start(t.Context(), componenttest.NewNopHost()))
	synctest.Wait()
	return r, logs
}

// requireAllEnded checks that the last batch ends exactly the series of the first.
func requireAllEnded(t *testing.T, sink *consumertest.MetricsSink) {
	batches := sink.AllMetrics()
	first, last := flatten(t, batches[0]), flatten(t, batches[len(batches)-1])
	require.Empty(t, last.live)
	require.Len(t, last.ended, len(first.live))
	for i, r := range first.live {
		marker := last.ended[i]
		assert.Equal(t, r.labels, marker.labels)
		assert.Equal(t, r.start, marker.start)
		assert.Equal(t, slices.Sorted(maps.Keys(r.values)), slices.Sorted(maps.Keys(marker.values)))
		assert.Greater(t, marker.at.AsTime().UnixMilli(), r.at.AsTime().UnixMilli())
		assert.Less(t, marker.at.AsTime().UnixMilli(), time.Now().UnixMilli())
	}
}

func TestShutdownEndsEverySeriesUnlessMarkersAreOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := sourcetest.NewHost()
		host.Spawn(2, 1, "api", 64<<20)
		var on, off consumertest.MetricsSink
		r, _ := startReceiver(t, everything, host, &on)
		require.NoError(t, r.Shutdown(t.Context()))
		requireAllEnded(t, &on)

		r, _ = startReceiver(t, "stale_markers: false", host, &off)
		require.NoError(t, r.Shutdown(t.Context()))
		assert.Len(t, off.AllMetrics(), 1)
	})
}

// refusingIn is a pipeline that refuses the batches of some minutes, counted from now, as memory_limiter may.
func refusingIn(t *testing.T, next consumer.Metrics, minutes ...int) consumer.Metrics {
	began := time.Now()
	limiter, err := consumer.NewMetrics(func(ctx context.Context, md pmetric.Metrics) error {
		if slices.Contains(minutes, int(time.Since(began).Minutes())) {
			return assert.AnError
		}
		return next.ConsumeMetrics(ctx, md)
	})
	require.NoError(t, err)
	return limiter
}

// hostWithABriefProcess has a process with PID 2, which only the first scrape sees.
func hostWithABriefProcess() *sourcetest.Host {
	began := time.Now()
	host := sourcetest.NewHost()
	host.Spawn(2, 1, "brief", 64<<20)
	host.OnVisit = func(int32) {
		if time.Now().After(began) {
			delete(host.Processes, 2)
		}
	}
	return host
}

func TestMarkersThatThePipelineRefusedAreSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var accepted consumertest.MetricsSink
		r, _ := startReceiver(t, "max_groups: 0", hostWithABriefProcess(), refusingIn(t, &accepted, 1, 2))
		time.Sleep(4*time.Minute + time.Second)
		require.NoError(t, r.Shutdown(t.Context()))

		batches := accepted.AllMetrics()
		require.Len(t, batches, 4)
		ended := flatten(t, batches[1]).ended
		require.Len(t, ended, 1)
		assert.Equal(t, flatten(t, batches[0]).pid(2).labels, ended[0].labels)
		assert.Empty(t, flatten(t, batches[2]).ended)
	})
}

// failingAt is a source whose host cannot be read during one minute of a test.
type failingAt struct {
	source.Source
	from time.Time
}

func (f failingAt) Host() (source.Host, error) {
	if since := time.Since(f.from); since >= 0 && since < time.Minute {
		return source.Host{}, assert.AnError
	}
	return f.Source.Host()
}

// The Collector's controller sends an empty batch down the pipeline after a scrape that failed.
func TestTheEmptyBatchOfAFailedScrapeDoesNotStandForRefusedMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var accepted consumertest.MetricsSink
		src := failingAt{Source: hostWithABriefProcess(), from: time.Now().Add(2 * time.Minute)}
		r, _ := startReceiver(t, "max_groups: 0", src, refusingIn(t, &accepted, 1))
		time.Sleep(3*time.Minute + time.Second)
		require.NoError(t, r.Shutdown(t.Context()))

		batches := accepted.AllMetrics()
		require.Len(t, batches, 4)
		require.Zero(t, batches[1].DataPointCount())
		assert.NotEmpty(t, find(flatten(t, batches[2]).ended, "process.pid", 2).labels)
	})
}

func TestShutdownWaitsForASlowPipelineOnce(t *testing.T) {
	// An older controller that has both a tick and a stop waiting picks one at random, so one try could pass by luck.
	for range 20 {
		synctest.Test(t, func(t *testing.T) {
			var batches int
			slow, err := consumer.NewMetrics(func(context.Context, pmetric.Metrics) error {
				batches++
				time.Sleep(time.Minute)
				return nil
			})
			require.NoError(t, err)
			r, _ := startReceiver(t, "collection_interval: 1s\nstale_markers: false", sourcetest.NewHost(), slow)
			require.NoError(t, r.Shutdown(t.Context()))
			assert.Equal(t, 1, batches)
		})
	}
}

// closeRecorder tells when its source has been closed.
type closeRecorder struct {
	source.Source
	closed chan struct{}
}

func (c closeRecorder) Close() error {
	close(c.closed)
	return nil
}

func TestShutdownLeavesAStalledScrapeBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := sourcetest.NewHost()
		disk := make(chan struct{})
		began := time.Now()
		host.OnVisit = func(int32) {
			if time.Now().After(began) {
				<-disk
			}
		}
		src := closeRecorder{Source: host, closed: make(chan struct{})}
		var sink consumertest.MetricsSink
		r, logs := startReceiver(t, "collection_interval: 1s", src, &sink)
		time.Sleep(10 * time.Second)

		require.NoError(t, r.Shutdown(t.Context()))
		assert.Equal(t, 10*time.Second+shutdownWait, time.Since(began))
		assert.Equal(t, 1, logs.FilterMessageSnippet("without the scrape in progress").Len())
		requireAllEnded(t, &sink)

		select {
		case <-src.closed:
			t.Fatal("the source was closed under a read")
		default:
		}
		close(disk)
		<-src.closed
	})
}

func TestShutdownGivesUpOnAPipelineThatRetriesTheMarkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backendDown, err := consumer.NewMetrics(func(ctx context.Context, md pmetric.Metrics) error {
			if len(flatten(t, md).ended) > 0 {
				<-ctx.Done()
			}
			return ctx.Err()
		})
		require.NoError(t, err)
		r, logs := startReceiver(t, "", sourcetest.NewHost(), backendDown)
		time.Sleep(time.Second)

		began := time.Now()
		require.NoError(t, r.Shutdown(t.Context()))
		assert.Equal(t, shutdownWait, time.Since(began))
		assert.Equal(t, 1, logs.FilterMessageSnippet("refused the markers").Len())
	})
}
