// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package ringclassifier

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// churn is a load under which every flush adds, rewrites and deletes records.
type churn struct {
	host    *host
	random  *rand.Rand
	age     time.Duration
	lastPID int64
}

// The first processes of a churn last. The others get a new PID in each scrape.
const lasting, passing = 300, 100

func (c *churn) next() pmetric.Metrics {
	c.age += 5 * time.Minute
	for i, p := range c.host.processes {
		p.mib = float64(c.random.IntN(400))
		if i >= lasting {
			c.lastPID++
			c.host.batch.ResourceMetrics().At(i).Resource().Attributes().PutInt("process.pid", c.lastPID)
		}
	}
	return c.host.scrape(c.age)
}

// lost counts the lasting processes that a file has forgotten, or has gone back on, since an earlier reading.
func lost(earlier, later *ringstore.Contents) (n int) {
	now := map[uint64]*ringstore.Process{}
	for i := range later.Processes {
		now[later.Processes[i].Key] = &later.Processes[i]
	}
	for _, was := range earlier.Processes {
		if pid, _ := strconv.Atoi(was.Instance); pid < lasting {
			if p := now[was.Key]; p == nil || p.Born != was.Born || p.Seen < was.Seen || p.Seen == was.Seen && p.Usage != was.Usage {
				n++
			}
		}
	}
	return n
}

func checkWithBolt(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error { return <-tx.Check() })
}

func TestDrillRingKills(t *testing.T) {
	const kills = 200
	g := newGateway(t, "processors: {ringclassifier: {state: {flush_interval: 1ms, max_entries: 1000}}}")
	random := rand.New(rand.NewPCG(1, 2))
	load := &churn{host: ordinaryHost(lasting + passing), random: rand.New(rand.NewPCG(3, 4)), lastPID: 1000}
	flushed := &ringstore.Contents{}
	var damaged, losses, readings, advanced, early int
	// A reader beside the collector sees what has been flushed, up to the last moment.
	read := func() {
		contents, err := ringstore.Read(g.path)
		readings++
		if err != nil || contents.Damage != nil {
			t.Errorf("reading %d: %v, %+v", readings, err, contents)
			damaged++
			return
		}
		losses += lost(flushed, contents)
		flushed = contents
	}

	var startUp time.Duration
	for kill := range kills {
		began, before := time.Now(), flushed
		if kill%10 == 9 {
			// The file is opened and restored near the end of the start-up.
			g.Collector = g.setup.Launch(t)
			time.Sleep(time.Duration((0.5 + random.Float64()/2) * float64(startUp)))
			g.Kill()
			early++
		} else {
			g.start()
			startUp = time.Since(began)
			require.Contains(t, g.Log(), fmt.Sprintf(`"restored_processes": %d,`, len(flushed.Processes)))
			var sender sync.WaitGroup
			sender.Go(func() {
				for rig.SendMetrics(g.endpoint, load.next()) == nil {
					g.sink.Metrics.Drain()
				}
			})
			time.AfterFunc(20*time.Millisecond+time.Duration(random.Int64N(int64(200*time.Millisecond))), g.Kill)
			for g.Running() {
				read()
				time.Sleep(5 * time.Millisecond)
			}
			sender.Wait()
		}
		read()
		if err := checkWithBolt(g.path); err != nil || strings.Contains(g.Log(), "damaged") || strings.Contains(g.Log(), "Cannot save") {
			t.Errorf("after kill %d: %v\n%s", kill, err, g.Log())
			damaged++
		}
		if !slices.Equal(before.Processes, flushed.Processes) {
			advanced++
		}
	}

	table := rig.NewTable(t, "ringclassifier under SIGKILL")
	table.Note("kills", fmt.Sprintf("%d, of which %d around start-up", kills, early))
	table.Note("readings of the file, beside and after the runs", fmt.Sprint(readings))
	table.Check("runs that changed the file", fmt.Sprint(advanced), "most", advanced > kills/2)
	table.Check("files that were damaged or did not open", fmt.Sprint(damaged), "0", damaged == 0)
	table.Check("flushed records that were lost or set back", fmt.Sprint(losses), "0", losses == 0)
}

func TestDrillRingAmnesia(t *testing.T) {
	g, fleet, random := newGateway(t, ""), newFleet(fleetSize, fleetHosts, 4), rand.New(rand.NewPCG(1, 2))
	// scrape sends hosts and processes in a new order.
	scrape := func(age time.Duration) map[string]string {
		rings := map[string]string{}
		for _, i := range random.Perm(len(fleet)) {
			resources := fleet[i].batch.ResourceMetrics()
			resources.Sort(func(_, _ pmetric.ResourceMetrics) bool { return random.IntN(2) == 0 })
			for _, rm := range g.pass(fleet[i].scrape(age)) {
				rings[attribute(rm, "host.name")+" "+attribute(rm, "process.pid")] = attribute(rm, "ring")
			}
		}
		return rings
	}
	g.start()
	var had map[string]string
	for i := range warmUpScrapes {
		had = scrape(scrapeAge(i))
	}
	require.Len(t, had, fleetSize)
	rig.Until(t, "the rings to be flushed", func() bool {
		all := g.ask("list").Processes
		return len(all) == fleetSize && !slices.ContainsFunc(all, func(p listed) bool { return had[p.Host+" "+p.Process] != strconv.Itoa(p.Ring) })
	})

	table := rig.NewTable(t, "ringclassifier, 47,231 processes on 50 hosts")
	spilled := g.Telemetry().Select(telemetry + "spilled").Sum()
	table.Check("spilled", fmt.Sprint(spilled), "some", spilled > 0)
	age := scrapeAge(warmUpScrapes - 1)
	for _, c := range []struct {
		name     string
		stop     func(*rig.Collector)
		downtime time.Duration
	}{
		{"SIGKILL", (*rig.Collector).Kill, 0},
		{"a clean stop", (*rig.Collector).Stop, 0},
		{"SIGKILL and an hour's downtime", (*rig.Collector).Kill, time.Hour},
	} {
		c.stop(g.Collector)
		g.start()
		age += c.downtime + 15*time.Second
		changed, rings := 0, scrape(age)
		for process, ring := range had {
			if rings[process] != ring {
				changed++
			}
		}
		table.Check("in another ring after "+c.name, fmt.Sprint(changed), "0", changed == 0)
	}
}
