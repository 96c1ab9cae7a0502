// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// writeProcesses stores processes on 500 hosts, each with a workload of its own. Higher PIDs were seen later.
func writeProcesses(t *testing.T, path string, count int) {
	store, _, err := ringstore.Open(path, count)
	require.NoError(t, err)
	var changes ringstore.Changes
	for pid := 1; pid <= count; pid++ {
		id, seen := uint64(pid), epoch.Add(time.Duration(pid)*time.Millisecond).UnixNano()
		p := ringstore.Process{
			HostKey: id % 500, Host: fmt.Sprintf("node-%03d.eu-west-1.example.net", pid%500),
			Workload: fmt.Sprint("\x00\x00program-", pid, "\x00service"), Instance: strconv.Itoa(pid),
			State: ringstore.State{
				ID: id, Key: id, WorkloadKey: id, Born: epoch.UnixNano(), Since: seen, Seen: seen, Tick: int64(pid), Ring: 4, Want: 4, Usage: 4, Present: true,
				CPU: [ringstore.CPUModes]ringstore.Counter{{At: seen, Seconds: 1, Rated: true}, {At: seen, Seconds: 1, Rated: true}},
			},
		}
		changes.Processes = append(changes.Processes, p)
		changes.Workloads = append(changes.Workloads, ringstore.Workload{ID: id, Key: id, Seen: seen, Tick: p.Tick, Ring: 4, Host: p.Host, Workload: p.Workload})
		if pid%8000 == 0 || pid == count {
			require.NoError(t, store.Write(&changes))
			changes = ringstore.Changes{}
		}
	}
	require.NoError(t, store.Close())
}

func commandPeak(t *testing.T, args ...string) (peak int, output string) {
	p := rig.Launch(t, exec.Command(rig.Binary(t, "bulkhead"), append([]string{"rings"}, args...)...))
	peak = p.WaitPeakMiB()
	require.NoError(t, p.Wait())
	require.Positive(t, peak)
	return peak, p.Log()
}

func TestMemoryFollowsWhatIsKeptOrShownAndTheFileShrinks(t *testing.T) {
	const stored, mostMiB = 472_000, 64
	g := newGateway(t, "processors: {ringclassifier: {state: {max_entries: 1000}}}")
	g.start()
	empty := g.PeakMiB()
	g.Stop()
	writeProcesses(t, g.path, stored)
	before := fileSize(t, g.path)

	for want, args := range map[string][]string{
		"Workload program-4242/service": {"explain", g.path, "4242"},
		"0, 0, 0, 0, 944, 0.":           {"list", g.path, "--host", "node-007.eu-west-1.example.net"},
		"No experiments.":               {"experiments", g.path},
	} {
		peak, output := commandPeak(t, args...)
		t.Logf("rings %s: %d MiB", args[0], peak)
		assert.Contains(t, output, want)
		assert.Less(t, peak, mostMiB, args[0])
	}

	g.start()
	// On busy cores the loading may outlast Start.
	rig.Until(t, "the file to be loaded", func() bool {
		return g.Telemetry().Select(telemetry+"evictions", "entry", "process").Sum() == stored-1000
	})
	rig.Until(t, "the excess to leave the file", func() bool { return len(g.ask("list", "--host", "node-007.eu-west-1.example.net").Processes) == 2 })
	peak := g.PeakMiB()
	g.Stop()
	after := fileSize(t, g.path)
	t.Logf("the collector: %d MiB, and %d MiB without a file; the file: from %d to %d KiB", peak, empty, before>>10, after>>10)
	assert.Less(t, peak-empty, mostMiB/2)
	assert.Less(t, after, int64(mib))
	assert.Len(t, g.ask("list").Processes, 1000)
	assert.Len(t, g.ask("explain", strconv.Itoa(stored-999)).Processes, 1)
}
