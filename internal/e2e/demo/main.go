// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Demo shows a collector leak, die, and say why on its next start. "make demo-oom" runs it.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/postmortem"
	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const limitMiB = 384

func main() {
	r := &runner{}
	defer r.finish()
	state := filepath.Join(rig.Root(r), ".state", "demo-oom")
	require.NoError(r, os.RemoveAll(state))
	dir := filepath.Join(state, "profiles")
	page := filepath.Join(state, "report.html")
	endpoint := rig.Endpoint(r)
	setup := rig.Setup{
		Config:  postmortem.SpanMetricsConfig(dir, endpoint, limitMiB),
		Overlay: "service: {telemetry: {logs: {encoding: json}}}",
		Env:     []string{fmt.Sprintf("GOMEMLIMIT=%dMiB", limitMiB*8/10)},
	}

	fmt.Printf("1. A collector starts, with span_metrics, the selfprofiler and %d MiB of memory.\n", limitMiB)
	collector := setup.Start(r)
	time.Sleep(3 * time.Second) // The chart then shows what normal looks like.

	fmt.Println("2. A service begins to put order numbers in its span names (synthetic spans, over loopback).")
	var shown int64
	postmortem.FeedUntilKilled(r, collector, limitMiB, 45*time.Millisecond, func(n int) error {
		if used := collector.RSS() >> 20; used >= shown+32 {
			shown = used
			fmt.Printf("   %3d MiB |%-*s|\n", used, limitMiB/8, strings.Repeat("#", int(used/8)))
		}
		return rig.SendTraces(endpoint, postmortem.UniqueSpans(n))
	})
	fmt.Printf("3. At %d MiB it gets SIGKILL, from this demo in place of the kernel. It can log nothing.\n", limitMiB)

	fmt.Println("4. It starts again, and its log says:")
	collector = setup.Start(r)
	collector.WaitLog(`"likely_oom"`)
	collector.Stop()
	showVerdict(r, collector.Log())

	rig.Output(r, exec.Command(rig.Binary(r, "bulkhead"), "profiles", "report", dir, "--html", page))
	fmt.Printf("5. \"bulkhead profiles report --html\" made a page of it. Open it in a browser:\n\n   %s\n\n", page)
}

// showVerdict prints the log record about the dead run, a field to a line.
func showVerdict(r *runner, log string) {
	for line := range strings.Lines(log) {
		var record struct{ Msg, Verdict, Outcome, Cause, Peak, Suspects, Advice, Pprof string }
		if json.Unmarshal([]byte(line), &record) == nil && record.Outcome != "" {
			fmt.Printf("\n   %s\n   verdict:  %s\n   outcome:  %s\n   cause:    %s\n   peak:     %s\n   suspects: %s\n   advice:   %s\n   pprof:    %s\n\n",
				record.Msg, record.Verdict, record.Outcome, record.Cause, record.Peak, record.Suspects, record.Advice, record.Pprof)
			return
		}
	}
	require.Fail(r, "the log has no verdict")
}
