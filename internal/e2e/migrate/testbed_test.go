// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package migrate

import (
	"bytes"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// run runs "bulkhead filter".
func run(t *testing.T, args ...string) (stdout, stderr string, err error) {
	var out, notes strings.Builder
	cmd := exec.Command(rig.Binary(t, "bulkhead"), append([]string{"filter"}, args...)...)
	cmd.Stdout, cmd.Stderr = &out, &notes
	err = cmd.Run()
	return out.String(), notes.String(), err
}

func mustRun(t *testing.T, args ...string) (stdout, stderr string) {
	stdout, stderr, err := run(t, args...)
	require.NoError(t, err, stderr)
	return stdout, stderr
}

// testbed feeds many pipelines from one receiver. Nothing in it queues, so
// each sink has its data by the time the receiver answers.
type testbed struct {
	t     *testing.T
	lists map[string][]string
	sinks map[string]*rig.Sink
}

func newTestbed(t *testing.T, lists map[string][]string) testbed {
	b := testbed{t, lists, map[string]*rig.Sink{}}
	for pipeline := range lists {
		b.sinks[pipeline] = rig.NewSink(t)
	}
	return b
}

func (b testbed) config(processors object) object {
	exporters, pipelines := object{}, object{}
	for pipeline, list := range b.lists {
		id := "otlp_http/" + strings.ReplaceAll(pipeline, "/", "_")
		exporters[id] = object{"endpoint": b.sinks[pipeline].URL, "compression": "none", "sending_queue": object{"enabled": false}}
		pipelines[pipeline] = object{"receivers": []string{"otlp"}, "processors": list, "exporters": []string{id}}
	}
	return object{
		"receivers":  object{"otlp": object{"protocols": object{"http": object{"endpoint": "${env:ENDPOINT}"}}}},
		"processors": processors,
		"exporters":  exporters,
		"service":    object{"pipelines": pipelines},
	}
}

// start validates and runs a config, and returns its receiver's endpoint.
func (b testbed) start(config string) string {
	endpoint := rig.Endpoint(b.t)
	setup := rig.Setup{
		Config:  config,
		Overlay: "service: {telemetry: {logs: {disable_stacktrace: true}}}",
		Args:    []string{"--feature-gates=service.profilesSupport"},
		Env:     append([]string{"ENDPOINT=" + endpoint}, environment...),
	}
	out, err := setup.Validate(b.t)
	require.NoError(b.t, err, out)
	setup.Start(b.t)
	return endpoint
}

// batch is a request, and its content in the form in which outputs are compared.
type batch struct {
	signal, path string
	body         []byte
	text         string
}

func (g generator) batches(resources int) []batch {
	md, ld, td, pd := g.metrics(resources), g.logs(resources), g.traces(resources), g.profiles(resources)
	return []batch{
		{"metrics", "/v1/metrics", must(new(pmetric.ProtoMarshaler).MarshalMetrics(md)), metricsText(md)},
		{"logs", "/v1/logs", must(new(plog.ProtoMarshaler).MarshalLogs(ld)), logsText(ld)},
		{"traces", "/v1/traces", must(new(ptrace.ProtoMarshaler).MarshalTraces(td)), tracesText(td)},
		{"profiles", "/v1development/profiles", must(new(pprofile.ProtoMarshaler).MarshalProfiles(pd)), profilesText(pd)},
	}
}

// send returns what came out of each pipeline of the batch's signal, and whether one of them failed.
func (b testbed) send(endpoint string, sent batch) (outputs map[string]string, refused bool) {
	resp, err := http.Post("http://"+endpoint+sent.path, "application/x-protobuf", bytes.NewReader(sent.body))
	require.NoError(b.t, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	require.NoError(b.t, err)

	outputs = map[string]string{}
	for pipeline, sink := range b.sinks {
		if strings.HasPrefix(pipeline, sent.signal) {
			outputs[pipeline] = drain(&sink.Metrics, metricsText) + drain(&sink.Logs, logsText) +
				drain(&sink.Traces, tracesText) + drain(&sink.Profiles, profilesText)
		}
	}
	return outputs, resp.StatusCode != http.StatusOK
}

func drain[T any](batches *rig.Batches[T], text func(T) string) string {
	var all strings.Builder
	for _, b := range batches.Drain() {
		all.WriteString(text(b))
	}
	return all.String()
}

func must(encoded []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return encoded
}

func metricsText(md pmetric.Metrics) string {
	return string(must(new(pmetric.JSONMarshaler).MarshalMetrics(md)))
}

func logsText(ld plog.Logs) string { return string(must(new(plog.JSONMarshaler).MarshalLogs(ld))) }

func tracesText(td ptrace.Traces) string {
	return string(must(new(ptrace.JSONMarshaler).MarshalTraces(td)))
}

// profilesText names the profiles, as only routingfilter also thins the dictionary.
func profilesText(pd pprofile.Profiles) string {
	var ids []string
	for _, rp := range pd.ResourceProfiles().All() {
		for _, sp := range rp.ScopeProfiles().All() {
			for _, profile := range sp.Profiles().All() {
				ids = append(ids, profile.ProfileID().String())
			}
		}
	}
	return strings.Join(ids, " ")
}
