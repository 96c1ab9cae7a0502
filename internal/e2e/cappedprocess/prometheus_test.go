// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package cappedprocess

import (
	"fmt"
	"math"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// quickIdlers makes an example scrape the idlers alone, each second, after the default initial delay.
const quickIdlers = `
receivers:
  cappedprocess: {collection_interval: 1s, initial_delay: 1s, scrape_process_delay: 0s, include: {names: [cp-idle]}}
`

// prometheus is a real server.
type prometheus struct {
	*rig.Process
	t   *testing.T
	url string
	api promv1.API
}

func startPrometheus(t *testing.T, config string) *prometheus {
	endpoint := rig.Endpoint(t)
	server := rig.Launch(t, exec.Command("prometheus", "--config.file", rig.WriteFile(t, "prometheus.yml", config),
		"--storage.tsdb.path", t.TempDir(), "--web.listen-address", endpoint, "--web.enable-remote-write-receiver"))
	server.WaitLog("ready to receive web requests")
	client, err := api.NewClient(api.Config{Address: "http://" + endpoint})
	require.NoError(t, err)
	return &prometheus{Process: server, t: t, url: "http://" + endpoint, api: promv1.NewAPI(client)}
}

// query returns 0 if there is no result.
func (p *prometheus) query(promQL string, at time.Time) float64 {
	result, _, _, err := p.api.Query(p.t.Context(), promQL, at)
	require.NoError(p.t, err)
	if vector := result.(model.Vector); len(vector) > 0 {
		return float64(vector[0].Value)
	}
	return 0
}

// awaitProcesses waits until the seats and the rollups stand for n processes.
func (p *prometheus) awaitProcesses(n int) {
	rig.Until(p.t, "every process in Prometheus", func() bool {
		return p.query(`count(process_memory_usage_bytes{process_pid!=""}) + sum(bulkhead_process_count)`, time.Now()) >= float64(n)
	})
}

func TestDrillReloadAndRestartBehindPrometheus(t *testing.T) {
	t.Run("remote write", func(t *testing.T) {
		server := startPrometheus(t, "")
		checkSums(t, server, "examples/agent.yaml", rig.Setup{
			Config:  rig.Example(t, "agent.yaml"),
			Overlay: quickIdlers,
			Env:     []string{"REMOTE_WRITE_URL=" + server.url + "/api/v1/write", "STATE_DIRECTORY=" + t.TempDir()},
		})
	})
	t.Run("remote write, thinned", func(t *testing.T) {
		server := startPrometheus(t, "")
		checkSums(t, server, "examples/agent.yaml, thinned to 2m", rig.Setup{
			Config:  rig.Example(t, "agent.yaml"),
			Overlay: quickIdlers + "processors: {ringclassifier: {rings: {ring_3: {interval: 2m}, ring_4: {interval: 2m}}}}",
			Env:     []string{"REMOTE_WRITE_URL=" + server.url + "/api/v1/write", "STATE_DIRECTORY=" + t.TempDir()},
		})
	})
	t.Run("pull", func(t *testing.T) {
		endpoint := rig.Endpoint(t)
		server := startPrometheus(t, fmt.Sprintf("scrape_configs: [{job_name: host, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", endpoint))
		setup := rig.HostExample(t, endpoint, "")
		setup.Args = append(setup.Args, "--config", rig.WriteFile(t, "quick.yaml", quickIdlers))
		setup.Dir = t.TempDir()
		checkSums(t, server, "examples/host.yaml", setup)
	})
}

// checkSums asks Prometheus about each tenth of a second, from before a reload or a restart until some seconds after it.
func checkSums(t *testing.T, server *prometheus, title string, setup rig.Setup) {
	const seats, step = 100, 100 * time.Millisecond
	processes, table := newIdlers(t, 260), rig.NewTable(t, title)
	c := setup.Start(t)
	restart := func() {
		c.Stop()
		c = setup.Start(t)
	}
	server.awaitProcesses(len(processes.all))
	for _, event := range []struct {
		name string
		do   func()
	}{{"SIGHUP", func() { c.Reload() }}, {"restart", restart}} {
		processes.add(t, 20)
		server.awaitProcesses(len(processes.all))
		time.Sleep(3 * time.Second) // A scrape may have caught the last of them as it started.
		var memory float64
		for _, p := range processes.all {
			memory += float64(p.RSS())
		}
		from := time.Now()
		event.do()
		time.Sleep(8 * time.Second)

		var mostSeats, memoryError float64
		var gap time.Duration
		for at, until := from, time.Now().Add(-2*time.Second); at.Before(until); at = at.Add(step) {
			sum := server.query("sum(process_memory_usage_bytes)", at)
			if sum == 0 {
				gap += step
				continue
			}
			mostSeats = max(mostSeats, server.query(`count(process_memory_usage_bytes{process_pid!=""})`, at))
			if off := sum/memory - 1; math.Abs(off) > math.Abs(memoryError) {
				memoryError = off
			}
		}
		table.Check(event.name+": most seats", fmt.Sprint(mostSeats), fmt.Sprint(seats), mostSeats == seats)
		table.Check(event.name+": worst sum of memory", fmt.Sprintf("%+.1f%%", 100*memoryError), "within 1%", math.Abs(memoryError) <= 0.01)
		table.Check(event.name+": time without a sum", gap.String(), "at most 4s", gap <= 4*time.Second)
	}
	c.Stop()
	refused := strings.Count(server.Log(), "level=error")
	table.Check("errors that Prometheus logged", fmt.Sprint(refused), "0", refused == 0)
}
