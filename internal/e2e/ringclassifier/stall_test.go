// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const (
	stalledLine   = "the disk has not answered"
	abandonedLine = "Shutting down before the ring state is written"
	recoveredLine = "Ring state is being saved again"
)

// classifiedGateway has stopped. Its file holds three processes that usage has put in ring 2.
func classifiedGateway(t *testing.T, overlay string) (*gateway, *host) {
	g, h := newGateway(t, overlay), newHost("a")
	for pid := range 3 {
		h.add(pid, fmt.Sprint("worker-", pid), 0.1, 1)
	}
	g.start()
	for age := time.Duration(0); age <= 12*time.Minute; age += time.Minute {
		g.pass(h.scrape(age))
	}
	g.Stop()
	return g, h
}

// requireHistory checks that the stored processes, absent ones too, are still those from the first scrape.
func requireHistory(g *gateway) {
	for pid := range 3 {
		p := g.ask("explain", fmt.Sprint("worker-", pid)).Processes
		require.Len(g.t, p, 1)
		assert.Contains(g.t, p[0].FirstSeen, "2026-03-02T00:00:00")
		assert.Equal(g.t, 2, p[0].Ring)
	}
}

// threadsInOpen counts the collector's threads that wait in the system call which the lease holds up.
func threadsInOpen(g *gateway) (n int) {
	tasks := fmt.Sprintf("/proc/%d/task/", g.PID())
	threads, err := os.ReadDir(tasks)
	require.NoError(g.t, err)
	for _, thread := range threads {
		call, _ := os.ReadFile(tasks + thread.Name() + "/syscall") // A thread may have ended.
		if strings.HasPrefix(string(call), fmt.Sprint(unix.SYS_OPENAT, " ")) {
			n++
		}
	}
	return n
}

func TestAStalledDiskHoldsUpNeitherStartNorReloadAndLosesNothing(t *testing.T) {
	t.Parallel()
	g, h := classifiedGateway(t, "")
	end := rig.StallFile(t, g.path).End
	g.start()
	assert.Equal(t, 1, strings.Count(g.Log(), stalledLine))
	other := newHost("b")
	other.add(7, "newcomer", 0, 1)
	for range 2 {
		require.Len(t, g.pass(other.scrape(13*time.Minute)), 1)
		g.Reload()
	}
	assert.Equal(t, 2, strings.Count(g.Log(), abandonedLine))
	// One look is not enough: another thread may be opening another file, or a signal may have interrupted the call.
	rig.Until(t, "exactly one thread to wait for the file", func() bool { return threadsInOpen(g) == 1 })
	require.Len(t, g.pass(h.scrape(13*time.Minute)), 3)
	end()

	rig.Until(t, "the stored processes to be merged in", func() bool {
		return g.Telemetry().Select(telemetry+"entries", "entry", "process").Sum() == 4
	})
	for _, rm := range g.pass(h.scrape(14 * time.Minute)) {
		assert.Equal(t, "2", attribute(rm, "ring"))
	}
	g.Stop()
	requireHistory(g)
	assert.NoFileExists(t, g.path+".damaged")
}

func TestAFlushThatStallsIsReportedAndDoesNotHoldUpTheExit(t *testing.T) {
	t.Parallel()
	g, h := classifiedGateway(t, "")
	file, err := os.ReadFile(g.path)
	require.NoError(t, err)
	// No lease can be taken on a file that is open. So a leased copy takes its place, and the next flush opens that.
	stall := func() (end func()) {
		require.NoError(t, os.WriteFile(g.path+".copy", file, 0o600))
		end = rig.StallFile(t, g.path+".copy").End
		require.NoError(t, os.Rename(g.path+".copy", g.path))
		return end
	}
	g.start()

	end := stall()
	g.WaitLog(stalledLine)
	assert.Len(t, g.pass(h.scrape(13*time.Minute)), 3)
	end()
	g.WaitLog(recoveredLine)

	end = stall()
	g.Stop()
	end()
	assert.Contains(t, g.Log(), abandonedLine)
	requireHistory(g)
}
