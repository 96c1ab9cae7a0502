// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package rig

import (
	"context"
	"os/exec"
	"time"

	"github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"
)

// Prometheus is a real server, from the program on PATH.
type Prometheus struct {
	*Process
	// WriteURL takes remote writes.
	WriteURL string

	api promv1.API
}

// StartPrometheus runs a server on config, which is YAML text, and waits until it is ready.
func StartPrometheus(tb TB, config string) *Prometheus {
	tb.Helper()
	endpoint := Endpoint(tb)
	client, err := api.NewClient(api.Config{Address: "http://" + endpoint})
	require.NoError(tb, err)
	p := &Prometheus{WriteURL: "http://" + endpoint + "/api/v1/write", api: promv1.NewAPI(client)}
	p.start(tb, "--config.file", WriteFile(tb, "prometheus.yml", config), "--storage.tsdb.path", tb.TempDir(),
		"--web.listen-address", endpoint, "--web.enable-remote-write-receiver")
	return p
}

// StartAgain runs a stopped server on the same port, with the data that it had.
func (p *Prometheus) StartAgain() {
	p.tb.Helper()
	p.start(p.tb, p.cmd.Args[1:]...)
}

func (p *Prometheus) start(tb TB, args ...string) {
	tb.Helper()
	p.Process = Launch(tb, exec.Command("prometheus", args...))
	p.WaitLog("ready to receive web requests")
}

// Query evaluates PromQL at a moment.
func (p *Prometheus) Query(promQL string, at time.Time) model.Value {
	p.tb.Helper()
	result, _, _, err := p.api.Query(context.Background(), promQL, at)
	require.NoError(p.tb, err, promQL)
	return result
}

// Await repeats a query until it has a series, and returns that result.
func (p *Prometheus) Await(promQL string) model.Vector {
	p.tb.Helper()
	var result model.Vector
	Until(p.tb, "a result of "+promQL, func() bool {
		result = p.Query(promQL, time.Now()).(model.Vector)
		return len(result) > 0
	})
	return result
}
