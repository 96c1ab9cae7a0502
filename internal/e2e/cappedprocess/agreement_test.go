// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package cappedprocess

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const everything = `include: {names: ["^cp-"], match_type: regexp},
  resource_attributes: {process.cgroup: {enabled: true}, process.linux.cgroup: {enabled: true}},
  metrics: {
    process.context_switches: {enabled: true}, process.cpu.utilization: {enabled: true},
    process.disk.operations: {enabled: true}, process.handles: {enabled: true},
    process.memory.utilization: {enabled: true}, process.open_file_descriptors: {enabled: true},
    process.paging.faults: {enabled: true}, process.signals_pending: {enabled: true},
    process.threads: {enabled: true}, process.uptime: {enabled: true}}`

// stopped starts a process, and stops it once it is ready.
func stopped(t *testing.T, cmd *exec.Cmd) *rig.Process {
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	p := rig.Launch(t, cmd)
	p.WaitLog("ready")
	p.Signal(syscall.SIGSTOP)
	rig.Until(t, "the stop", func() bool {
		return unix.Waitid(unix.P_PID, p.PID(), new(unix.Siginfo), unix.WSTOPPED|unix.WNOWAIT, nil) == nil
	})
	return p
}

func stoppedShell(t *testing.T, name, script string, args ...string) *rig.Process {
	return stopped(t, exec.Command(rig.Renamed(t, "sh", name), append([]string{"-c", script + "; echo ready; read x"}, args...)...))
}

// secondScrapes runs both receivers. Utilization begins in the second scrape.
func secondScrapes(t *testing.T, gates []string) (ours, peer scrape) {
	var ourSetup, peerSetup rig.Setup
	for _, gate := range gates {
		ourSetup.Args = append(ourSetup.Args, "--feature-gates=receiver.cappedprocess."+gate)
		peerSetup.Args = append(peerSetup.Args, "--feature-gates=scraper.process."+gate)
	}
	second := func(c *collector) scrape {
		defer c.Stop()
		c.next()
		return c.next()
	}
	return second(startOurs(t, ourSetup, time.Second, everything)), second(startPeer(t, peerSetup, time.Second, everything))
}

// withoutV0Attributes removes the second attribute of each point. Under DontEmitV0SystemConventions
// host_metrics v0.160.0 still sends it, and v0.165.0 does not.
func withoutV0Attributes[V float64 | string](points map[string]V) map[string]V {
	trimmed := map[string]V{}
	for key, value := range points {
		words := strings.Fields(key)
		trimmed[strings.Join(words[:min(2, len(words))], " ")] = value
	}
	return trimmed
}

func TestDrillAgreement(t *testing.T) {
	processes := []*rig.Process{
		stoppedShell(t, "cp-idle", ":"),
		stoppedShell(t, "cp-busy", `i=0; while [ $i -lt 100000 ]; do i=$((i+1)); echo >/dev/null; done`),
		stoppedShell(t, "cp-large", `x=0123456789; for i in 1 2 3 4 5 6 7 8 9 10; do x=$x$x$x$x; done`),
		stoppedShell(t, "cp-files", `exec 3</dev/null 4</dev/null 5</dev/null; head -c 1000000 /dev/zero >/dev/null`),
		stoppedShell(t, "cp-a-name-of-more-than-15-bytes", ":"),
		stoppedShell(t, "cp-a) (b", ":", "", "two words", "é", "--flag=value"),
		stopped(t, exec.Command(filepath.Join(roles(t), "cp-reaper"), "with several threads")),
	}
	table := rig.NewTable(t, "Agreement with host_metrics, everything enabled")
	for _, gates := range [][]string{nil, {"EmitV1SystemConventions"}, {"EmitV1SystemConventions", "DontEmitV0SystemConventions"}} {
		ours, peer := secondScrapes(t, gates)
		require.Len(t, peer, len(processes))
		points := 0
		equal := true
		for _, p := range processes {
			got, want := ours.pid(p.PID()), peer.pid(p.PID())
			require.NotNil(t, got)
			require.NotNil(t, want)
			require.GreaterOrEqual(t, len(want.values), 21)
			points += len(want.values)
			if len(gates) == 2 {
				want.values = withoutV0Attributes(want.values)
				want.shapes = withoutV0Attributes(want.shapes)
			}
			// The two scrapes are at different moments.
			const uptime = "process.uptime"
			equal = assert.InDelta(t, want.values[uptime]-want.at.Sub(got.at).Seconds(), got.values[uptime], 0.001) && equal
			got.values[uptime] = want.values[uptime]
			got.at = want.at
			equal = assert.Equal(t, want, got) && equal
		}
		table.Check(fmt.Sprint("gates ", gates), fmt.Sprintf("%d points of %d processes", points, len(processes)), "all equal", equal)
	}

	processes[0].Signal(syscall.SIGUSR1)
	ours, peer := secondScrapes(t, nil)
	got, peers := ours.pid(processes[0].PID()).values["process.signals_pending"], peer.pid(processes[0].PID()).values["process.signals_pending"]
	table.Check("signals_pending with one SIGUSR1", fmt.Sprintf("%v (host_metrics: %v)", got, peers), "1", got == 1)
}
