// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"cmp"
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
	thins  bool
	times  [scrapes]time.Duration
	allocs [scrapes]uint64
}

// After the warm-up, scrapes come as a batch for each host, and then each as one batch.
const (
	firstInOne = warmUpScrapes + 5
	scrapes    = firstInOne + 3
)

func median[T cmp.Ordered](values []T) T {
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

// take times the processor on a freshly decoded batch, as a gateway has it.
func (c *contender) take(tb testing.TB, scrape int, message []byte) {
	md, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(message)
	require.NoError(tb, err)
	points := md.ResourceMetrics().Len() * pointsEach

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := time.Now()
	err = c.ConsumeMetrics(tb.Context(), md)
	c.times[scrape] += time.Since(began)
	runtime.ReadMemStats(&after)
	c.allocs[scrape] += after.Mallocs - before.Mallocs

	require.NoError(tb, err)
	require.True(tb, c.thins || md.DataPointCount() == points, "points were lost")
	for _, rm := range md.ResourceMetrics().All() {
		if _, ok := rm.Resource().Attributes().Get("ring"); !ok {
			tb.Fatal("a process has no ring")
		}
	}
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
	cfg.Rings.Ring4.Interval = 2 * time.Minute
	cfg.Rings.Ring5.Interval = 2 * time.Minute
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
	plainCfg.State.FlushInterval = time.Hour
	fullCfg.State.FlushInterval = time.Hour
	bare, ours, oursFull := newSkeleton(b), startProcessor(b, plainCfg), startProcessor(b, fullCfg)
	peer = &contender{Metrics: bare}
	plain = &contender{Metrics: ours}
	full = &contender{Metrics: oursFull, thins: true}

	fleet := newFleet(size, hosts, 4)
	// The garbage is the decoder's, so it is collected between the timed parts.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for scrape := range scrapes {
		inOne := scrape >= firstInOne
		for i, message := range encode(b, fleet, scrapeAge(scrape), inOne) {
			// The machine's speed drifts within seconds, so each batch goes to all three.
			for j, c := range []*contender{peer, plain, full} {
				if inOne || i%25 == 0 && j == 0 {
					runtime.GC()
				}
				c.take(b, scrape, message)
			}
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
	smallPeer, small, _ := race(b, fleetSize/10, fleetHosts/10)
	peer, plain, full := race(b, fleetSize, fleetHosts)
	compare := func(how string, from, to int) {
		row := func(name string, c *contender) {
			ratio := c.against(peer, from, to)
			table.Compare(name, fmt.Sprintf("%d ns, %.2fx", median(c.times[from:to])/fleetSize, ratio), "at most 2x", ratio <= 2)
		}
		table.Note(how+": the skeleton", fmt.Sprintf("%d ns a process", median(peer.times[from:to])/fleetSize))
		row("  the default config", plain)
		row("  rules, intervals and an experiment", full)
	}
	compare("a batch for each host", warmUpScrapes, firstInOne)
	compare("one batch", firstInOne, scrapes)

	ours, theirs := float64(median(plain.allocs[warmUpScrapes:]))/fleetSize, float64(median(peer.allocs[warmUpScrapes:]))/fleetSize
	table.Check("allocations a process", fmt.Sprintf("%.2f", ours), fmt.Sprintf("the skeleton's %.2f", theirs), ours <= theirs+0.01)
	growth := plain.against(small, warmUpScrapes, firstInOne)
	table.Compare("cost against a tenth of the processes", fmt.Sprintf("%.1fx (the skeleton: %.1fx)", growth, peer.against(smallPeer, warmUpScrapes, firstInOne)),
		"about 10x", growth < 13)
}

// against is the median ratio of the times of some scrapes.
func (c *contender) against(other *contender, from, to int) float64 {
	var ratios []float64
	for i := from; i < to; i++ {
		ratios = append(ratios, float64(c.times[i])/float64(other.times[i]))
	}
	return median(ratios)
}
