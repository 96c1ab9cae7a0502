// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package packages

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap/confmaptest"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// writeOutageConfig writes examples/agent.yaml with testdata/outage.yaml merged into it.
func (g *guest) writeOutageConfig(path string) {
	config, err := confmaptest.LoadConf(filepath.Join(rig.Root(g.t), "examples", "agent.yaml"))
	require.NoError(g.t, err)
	outage, err := confmaptest.LoadConf(filepath.Join("testdata", "outage.yaml"))
	require.NoError(g.t, err)
	require.NoError(g.t, config.Merge(outage))
	text, err := yaml.Marshal(config.ToStringMap())
	require.NoError(g.t, err)
	g.write(path, string(text))
}

// fillQueue sends logs of 1 MiB until the collector is gone. The kernel must have killed it, once.
func (g *guest) fillQueue(table *rig.Table) {
	began := time.Now()
	sent := g.run(`{
			printf '{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"'
			head -c 1M /dev/zero | tr '\0' x
			printf '"}}]}]}]}'
		} >/run/logs.json
		for sent in $(seq 0 400); do
			curl -fsS -o /dev/null -H Expect: --json @/run/logs.json 127.0.0.1:4318/v1/logs || break
		done
		echo $sent`)
	table.Note("logs taken before the kill", fmt.Sprintf("%s MiB in %.0f s", sent, time.Since(began).Seconds()))
	kills := g.await(`dmesg | grep -c 'Memory cgroup out of memory: Killed process .*otelcol'`)
	table.Check("kills of the collector in the kernel's log", kills, "1", kills == "1")
}

// runReport is a run in the report's JSON.
type runReport struct {
	Outcome    string
	LimitBytes int64 `json:"limit_bytes"`
	Suspects   []struct {
		Instance    string
		GrowthBytes int64 `json:"growth_bytes"`
	}
	Commands []struct{ Name, Line string }
}

// checkReport runs the documented command for the report, and checks the run before the present one.
// It returns the lines of that run's commands by name.
func (g *guest) checkReport(table *rig.Table, command string) map[string]string {
	var report struct{ Runs []runReport }
	require.NoError(g.t, json.Unmarshal([]byte(g.run(command+" --json")), &report))
	require.GreaterOrEqual(g.t, len(report.Runs), 2)
	printed := g.run(command)
	g.t.Log(printed)

	now, dead := report.Runs[0], report.Runs[1]
	table.Check("outcomes, newest first", now.Outcome+", "+dead.Outcome, "running, likely_oom", now.Outcome == "running" && dead.Outcome == "likely_oom")
	table.Check("limit found", fmt.Sprintf("%d MiB", dead.LimitBytes>>20), "256 MiB", dead.LimitBytes == 256<<20)
	require.NotEmpty(g.t, dead.Suspects)
	first := dead.Suspects[0]
	table.Check("first suspect", fmt.Sprintf("%s, %d MiB", first.Instance, first.GrowthBytes>>20), "otlp_http/down", first.Instance == "otlp_http/down")

	lines := map[string]string{}
	for _, c := range dead.Commands {
		assert.Contains(g.t, printed, c.Line)
		lines[c.Name] = c.Line
	}
	return lines
}

// checkConfirms runs a command of the report, whose output must have these words.
func (g *guest) checkConfirms(table *rig.Table, line, words string) {
	require.NotEmpty(g.t, line)
	output := g.run(line)
	g.t.Logf("$ %s\n%s", line, output)
	count := strings.Count(output, words)
	table.Check(fmt.Sprintf("%q in the output of the report's %s", words, strings.Fields(line)[0]), fmt.Sprint(count), "1 or more", count > 0)
}

// ledgerRings waits until the state at path has the processes of ledger.service in the ring of the idle,
// and returns when each entered it. The state must have the running collector too, which shows that this one has written it.
func (g *guest) ledgerRings(bulkhead, path string) map[string]time.Time {
	const idle = 4
	collector := g.run("pidof otelcol-bulkhead")
	pids := strings.Fields(g.run("cat /sys/fs/cgroup/system.slice/ledger.service/cgroup.procs"))
	require.Len(g.t, pids, 3)
	deadline := time.Now().Add(patience)
	for {
		var list struct {
			Processes []struct {
				Process string
				Ring    int
				Since   time.Time
			}
		}
		require.NoError(g.t, json.Unmarshal([]byte(g.run(bulkhead+" rings list --json "+path)), &list))
		since := map[string]time.Time{}
		written := false
		for _, p := range list.Processes {
			written = written || p.Process == collector
			if slices.Contains(pids, p.Process) && p.Ring == idle {
				since[p.Process] = p.Since
			}
		}
		if written && len(since) == len(pids) {
			return since
		}
		require.True(g.t, time.Now().Before(deadline), "the rings of %v and %s: %+v", pids, collector, list)
		time.Sleep(5 * time.Second)
	}
}
