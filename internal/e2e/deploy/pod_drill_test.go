// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const (
	statePath = "/var/lib/otelcol"
	nodeName  = "node-a"
)

// pod runs a workload's containers as plain processes. It has a loopback address of its own,
// so that the config keeps its ports, and a folder in place of its state volume.
type pod struct {
	workload
	ip, state string
	// overlay is merged over the config, for what only a cluster has.
	overlay string
	// values take the place of those of the same variables in the workload.
	values map[string]string
}

func newPod(t *testing.T, w workload, number int) *pod {
	pid := os.Getpid()
	return &pod{workload: w, ip: fmt.Sprintf("127.%d.%d.%d", 1+pid/256%250, pid%256, number), state: t.TempDir()}
}

func (p *pod) environment(t *testing.T) (env []string) {
	fields := map[string]string{
		"status.podIP":       p.ip,
		"status.hostIP":      "127.0.0.1",
		"spec.nodeName":      nodeName,
		"metadata.name":      "pod-0",
		"metadata.namespace": "bulkhead",
	}
	for _, v := range p.collector.Env {
		value := cmp.Or(p.values[v.Name], v.Value)
		if v.ValueFrom != nil {
			require.Contains(t, fields, v.ValueFrom.FieldRef.FieldPath)
			value = fields[v.ValueFrom.FieldRef.FieldPath]
		}
		env = append(env, v.Name+"="+value)
	}
	return env
}

// start runs the collector with the pod's arguments and no other environment, and waits for its readiness probe.
func (p *pod) start(t *testing.T) *rig.Process {
	config := rig.WriteFile(t, "config.yaml", strings.ReplaceAll(p.text, statePath, p.state))
	cmd := exec.Command(rig.Binary(t, "otelcol-bulkhead"))
	for _, arg := range p.collector.Args {
		cmd.Args = append(cmd.Args, strings.Replace(arg, p.configPath, config, 1))
	}
	if p.overlay != "" {
		cmd.Args = append(cmd.Args, "--config", rig.WriteFile(t, "overlay.yaml", p.overlay))
	}
	cmd.Env = p.environment(t)
	collector := rig.Launch(t, cmd)

	probe := p.collector.ReadinessProbe.HTTPGet
	rig.Until(t, "the readiness probe", func() bool {
		require.True(t, collector.Running())
		return answers(p.url(probe.Port.String(), probe.Path))
	})
	assert.True(t, answers(p.url(p.Annotations["prometheus.io/port"], "/metrics")))
	return collector
}

// startSidecar returns the URL of the report's sidecar.
func (p *pod) startSidecar(t *testing.T) string {
	command := p.Spec.Containers[1].Command
	cmd := exec.Command(rig.Binary(t, filepath.Base(command[0])))
	for _, arg := range command[1:] {
		cmd.Args = append(cmd.Args, strings.Replace(arg, statePath, p.state, 1))
	}
	endpoint := rig.Endpoint(t)
	cmd.Args = append(cmd.Args, "--endpoint", endpoint)
	rig.Launch(t, cmd)
	url := "http://" + endpoint
	rig.Until(t, "the sidecar", func() bool { return answers(url + "/report.json") })
	return url
}

func (p *pod) url(port, path string) string {
	return "http://" + net.JoinHostPort(p.ip, port) + path
}

func answers(url string) bool {
	client := http.Client{Timeout: rig.Patience}
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// outcomes returns how each run in a report ended, newest first.
func outcomes(t *testing.T, source string) (list []string) {
	var report struct{ Runs []struct{ Outcome string } }
	text := rig.Output(t, exec.Command(rig.Binary(t, "bulkhead"), "profiles", "report", "--json", source))
	require.NoError(t, json.Unmarshal([]byte(text), &report))
	for _, run := range report.Runs {
		list = append(list, run.Outcome)
	}
	return list
}

// runAgentIntoGateway sends this machine's processes through both pods to a backend that is busy at first, and kills each collector.
func runAgentIntoGateway(t *testing.T, m manifests) {
	backend := newBusyBackend(t)
	gateway := newPod(t, m.gateway(t), 1)
	gateway.values = map[string]string{"REMOTE_WRITE_URL": backend.url}
	gatewayCollector := gateway.start(t)
	sidecar := gateway.startSidecar(t)

	sink := rig.NewSink(t)
	agent := newPod(t, m.agent(t), 2)
	agentReport := rig.Endpoint(t)
	agent.overlay = fmt.Sprintf(`
extensions: {selfprofiler: {http: {endpoint: %q}}}
receivers: {cappedprocess: {root_path: /, collection_interval: 250ms}}
processors: {ringclassifier: {state: {flush_interval: 1s}}}
exporters:
  otlp_grpc: {endpoint: %q, retry_on_failure: {initial_interval: 100ms}}
  otlp_http: {endpoint: %q, sending_queue: {enabled: false}}
service: {pipelines: {metrics: {exporters: [otlp_grpc, otlp_http]}}}
`, agentReport, net.JoinHostPort(gateway.ip, m.resolve(t, agent.setting("exporters::otlp_grpc::endpoint"))), sink.URL)
	agentCollector := agent.start(t)
	backend.assertHasEveryScrape(t, sink)
	host, _ := sink.Metrics.Next(t).ResourceMetrics().At(0).Resource().Attributes().Get("host.name")
	assert.Equal(t, nodeName, host.Str())

	gatewayCollector.Kill()
	assert.Equal(t, []string{"killed"}, outcomes(t, sidecar))
	// The scrapes that are compared next begin while the gateway is down.
	sink.Metrics.Drain()
	rig.Until(t, "two scrapes", func() bool { return len(sink.Metrics.All()) >= 2 })
	gateway.start(t)
	backend.assertHasEveryScrape(t, sink)

	rings := func() string {
		return rig.Output(t, exec.Command(rig.Binary(t, "bulkhead"), "rings", "list", "--all", "--json", filepath.Join(agent.state, "rings.db")))
	}
	rig.Until(t, "the agent to store its rings", func() bool { return strings.Contains(rings(), nodeName) })
	agentCollector.Kill()
	assert.Contains(t, rings(), nodeName)
	agent.start(t)
	assert.Equal(t, []string{"running", "killed"}, outcomes(t, "http://"+agentReport))
}
