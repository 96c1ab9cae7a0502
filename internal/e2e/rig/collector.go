// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"
)

const readyLine = "Everything is ready"

// Setup says how to run a collector. Only Config is needed.
type Setup struct {
	// Config is YAML text.
	Config string
	// Overlay is YAML text merged over Config, to move an example's ports, say.
	Overlay string
	// Binary is a path. Empty means the reference collector.
	Binary string
	Args   []string
	// Env holds NAME=value entries that are added to ours.
	Env []string
	// Dir is the working directory. Empty means a new temporary one.
	Dir string
	// Adjust may change the command before it starts.
	Adjust func(*exec.Cmd)
}

// Collector is a running collector.
type Collector struct {
	*Process
	// TelemetryURL serves the collector's own metrics, under their default names.
	TelemetryURL string
}

// Start runs the reference collector on config, and waits until it is ready.
func Start(tb TB, config string) *Collector {
	tb.Helper()
	return Setup{Config: config}.Start(tb)
}

// Start runs the collector, and waits until it is ready.
func (s Setup) Start(tb TB) *Collector {
	tb.Helper()
	c := s.Launch(tb)
	c.WaitLog(readyLine)
	return c
}

// Launch runs the collector, and does not wait.
func (s Setup) Launch(tb TB) *Collector {
	tb.Helper()
	endpoint := Endpoint(tb)
	host, port, err := net.SplitHostPort(endpoint)
	require.NoError(tb, err)
	telemetry := WriteFile(tb, "telemetry.yaml", fmt.Sprintf(`
service:
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: %s, port: %s}
`, host, port))
	cmd := s.command(tb)
	cmd.Args = append(cmd.Args, "--config", telemetry)
	if s.Adjust != nil {
		s.Adjust(cmd)
	}
	return &Collector{Process: Launch(tb, cmd), TelemetryURL: "http://" + endpoint + "/metrics"}
}

// Validate runs "validate", and returns its output and its failure, if any.
func (s Setup) Validate(tb TB) (string, error) {
	tb.Helper()
	out, err := s.command(tb, "validate").CombinedOutput()
	return string(out), err
}

func (s Setup) command(tb TB, verb ...string) *exec.Cmd {
	tb.Helper()
	if s.Binary == "" {
		s.Binary = Binary(tb, "otelcol-bulkhead")
	}
	if s.Dir == "" {
		s.Dir = tb.TempDir()
	}
	cmd := exec.Command(s.Binary, verb...)
	cmd.Args = append(cmd.Args, "--config", WriteFile(tb, "config.yaml", s.Config))
	if s.Overlay != "" {
		cmd.Args = append(cmd.Args, "--config", WriteFile(tb, "overlay.yaml", s.Overlay))
	}
	cmd.Args = append(cmd.Args, s.Args...)
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), s.Env...)
	return cmd
}

// Reload sends SIGHUP, and waits until the collector is ready again.
func (c *Collector) Reload() {
	c.tb.Helper()
	c.awaitSignalHandlers()
	before := strings.Count(c.Log(), readyLine)
	c.Signal(syscall.SIGHUP)
	c.waitLogCount(readyLine, before+1)
}

// Stop sends SIGTERM, and requires a clean exit.
func (c *Collector) Stop() {
	c.tb.Helper()
	c.awaitSignalHandlers()
	c.Process.Stop()
}

// awaitSignalHandlers covers the moment between the collector's ready line and
// its signal.Notify, in which a signal ends it. Nothing marks that call, but
// the telemetry server's answer takes longer than the few statements between.
func (c *Collector) awaitSignalHandlers() {
	for range 3 {
		_, _ = scrape(c.TelemetryURL)
	}
}

// Telemetry scrapes the collector's own metrics.
func (c *Collector) Telemetry() Samples {
	c.tb.Helper()
	return Scrape(c.tb, c.TelemetryURL)
}

// Goroutines asks the stock pprof extension at endpoint how many there are.
func Goroutines(tb TB, endpoint string) (n int) {
	tb.Helper()
	resp, err := client.Get("http://" + endpoint + "/debug/pprof/goroutine?debug=1")
	require.NoError(tb, err)
	defer resp.Body.Close()
	_, err = fmt.Fscanf(resp.Body, "goroutine profile: total %d", &n)
	require.NoError(tb, err)
	return n
}
