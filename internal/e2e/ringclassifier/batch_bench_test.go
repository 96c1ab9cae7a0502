// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor"
)

// contender is one processor in a race, and what each scrape has cost it.
type contender struct {
	consumer.Metrics
	thins bool
	// times and allocs have an entry for each scrape.
	times  []time.Duration
	allocs []uint64
}

// The timed scrapes come as a batch for each host, and then as one batch.
const scrapesByHost, scrapesInOne = 5, 3

func median[T time.Duration | uint64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// encode returns a scrape of the fleet as OTLP: a message for each host, or one for all.
func encode(tb testing.TB, fleet []*host, age time.Duration, oneBatch bool) (messages [][]byte) {
	for _, h := range fleet {
		message, err := new(pmetric.ProtoMarshaler).MarshalMetrics(h.scrape(age))
		require.NoError(tb, err)
		messages = append(messages, message)
	}
	if oneBatch {
		return [][]byte{slices.Concat(messages...)}
	}
	return messages
}

// take times the processor on freshly decoded batches, as a gateway has them.
func (c *contender) take(tb testing.TB, messages [][]byte) {
	// The garbage is the decoder's, so collecting it must not fall in the timed part.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var took time.Duration
	var allocs uint64
	var before, after runtime.MemStats
	for _, message := range messages {
		md, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(message)
		require.NoError(tb, err)
		points := md.ResourceMetrics().Len() * pointsEach

		runtime.ReadMemStats(&before)
		began := time.Now()
		err = c.ConsumeMetrics(tb.Context(), md)
		took += time.Since(began)
		runtime.ReadMemStats(&after)
		allocs += after.Mallocs - before.Mallocs

		require.NoError(tb, err)
		require.True(tb, c.thins || md.DataPointCount() == points, "points were lost")
		for _, rm := range md.ResourceMetrics().All() {
			if _, ok := rm.Resource().Attributes().Get("ring"); !ok {
				tb.Fatal("a process has no ring")
			}
		}
	}
	c.times, c.allocs = append(c.times, took), append(c.allocs, allocs)
}

// everything turns on ten rules, two intervals and an experiment.
func everything(cfg *ringclassifierprocessor.Config) {
	for i := range 10 {
		condition := fmt.Sprintf(`resource.attributes["process.executable.name"] == "program-%d"`, i)
		if i >= 8 {
			condition = fmt.Sprintf(`IsMatch(resource.attributes["process.executable.name"], "^program-2%d.*")`, i-8)
		}
		cfg.Rules = append(cfg.Rules, ringclassifierprocessor.RuleConfig{Name: fmt.Sprint("rule-", i), Ring: new(i / 8 * 5), Conditions: []string{condition}})
	}
	cfg.Rings.Ring4.Interval, cfg.Rings.Ring5.Interval = 2*time.Minute, 2*time.Minute
	lean := ringclassifierprocessor.ArmConfig{Name: "lean", Weight: 10}
	lean.Rings.Ring3.Interval = new(2 * time.Minute)
	cfg.Experiment = &ringclassifierprocessor.ExperimentConfig{
		Name: "slower", Duration: 365 * day, Arms: []ringclassifierprocessor.ArmConfig{{Name: "control", Weight: 90}, lean},
	}
}

// race runs the skeleton, the default config and the full one, in turns, on the same scrapes.
func race(b *testing.B, size, hosts int) (peer, plain, full *contender) {
	plainCfg, fullCfg := newConfig(b), newConfig(b)
	everything(fullCfg)
	// BenchmarkPeerRingState measures the flushes.
	plainCfg.State.FlushInterval, fullCfg.State.FlushInterval = time.Hour, time.Hour
	bare, ours, oursFull := newSkeleton(b), startProcessor(b, plainCfg), startProcessor(b, fullCfg)
	peer, plain, full = &contender{Metrics: bare}, &contender{Metrics: ours}, &contender{Metrics: oursFull, thins: true}

	fleet := newFleet(size, hosts, 4)
	for i := range settlingScrapes + scrapesByHost + scrapesInOne {
		messages := encode(b, fleet, scrapeAge(i), i >= settlingScrapes+scrapesByHost)
		for _, c := range []*contender{peer, plain, full} {
			if i == settlingScrapes {
				c.times, c.allocs = nil, nil
			}
			c.take(b, messages)
		}
	}
	stopProcessor(b, ours)
	stopProcessor(b, oursFull)

	// Both sides must have read the same memory of the same processes.
	stored, err := ringstore.Read(plainCfg.State.Path)
	require.NoError(b, err)
	require.Len(b, stored.Processes, bare.entries.Len())
	require.Equal(b, size, bare.entries.Len())
	var theirBytes, ourBytes float64
	for i, u := range bare.entries.Values() {
		theirBytes += u.bytes
		ourBytes += float64(stored.Processes[i].Memory.Bytes)
	}
	require.InEpsilon(b, theirBytes, ourBytes, 1e-6)
	return peer, plain, full
}

func BenchmarkPeerRingBatch(b *testing.B) {
	table := rig.NewTable(b, "ringclassifier, a steady scrape of 47,231 processes")
	_, small, _ := race(b, fleetSize/10, fleetHosts/10)
	peer, plain, full := race(b, fleetSize, fleetHosts)
	compare := func(how string, from, to int) {
		each := func(c *contender) float64 { return float64(median(c.times[from:to])) / fleetSize }
		row := func(name string, c *contender) {
			table.Compare(name, fmt.Sprintf("%.0f ns, %.2fx", each(c), each(c)/each(peer)), "at most 2x", each(c) <= 2*each(peer))
		}
		table.Note(how+": the skeleton", fmt.Sprintf("%.0f ns a process", each(peer)))
		row("  the default config", plain)
		row("  rules, intervals and an experiment", full)
	}
	compare("a batch for each host", 0, scrapesByHost)
	compare("one batch", scrapesByHost, scrapesByHost+scrapesInOne)

	ours, theirs := float64(median(plain.allocs))/fleetSize, float64(median(peer.allocs))/fleetSize
	table.Check("allocations a process", fmt.Sprintf("%.2f", ours), fmt.Sprintf("the skeleton's %.2f", theirs), ours <= theirs+0.01)
	ratio := float64(median(plain.times[:scrapesByHost])) / float64(median(small.times[:scrapesByHost]))
	table.Compare("cost against a tenth of the processes", fmt.Sprintf("%.1fx", ratio), "about 10x", ratio < 13)
}
