// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package released

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func checkRoutes(t *testing.T, release, today version) {
	for name, serve := range map[string]func(t *testing.T, v version, dir, endpoint string){
		"extension": serveFromExtension,
		"CLI":       serveFromCLI,
	} {
		t.Run(name, func(t *testing.T) {
			answers := func(v version) []string {
				dir := snapshots(t, release)
				// The first run is the one that died of a leak.
				heap := rig.Glob(t, dir, "*/*.heap.pb.gz")[0]
				run := path.Dir(heap)
				endpoint := rig.Endpoint(t)
				serve(t, v, dir, endpoint)
				awaitListening(t, endpoint)

				var facts []string
				for _, route := range []string{"/", "/report.json", "/bundle.tar.gz", "/" + heap, "/" + run + "/run.json"} {
					contentType, _ := get(t, endpoint, route)
					facts = append(facts, route+" is "+contentType)
				}
				// The report of all runs would also tell of the extension's own, which differs each time.
				_, report := get(t, endpoint, "/report.json?run="+run)
				return append(facts, fields(t, report)...)
			}
			assertKept(t, answers(release), answers(today))
		})
	}
}

func serveFromExtension(t *testing.T, v version, dir, endpoint string) {
	rig.Setup{Binary: v.collector, Config: fmt.Sprintf(`
extensions: {selfprofiler: {directory: %q, http: {endpoint: %q}, retention: {max_age: 1000000h}}}
receivers: {cappedprocess: }
exporters: {nop: }
service: {extensions: [selfprofiler], pipelines: {metrics: {receivers: [cappedprocess], exporters: [nop]}}}
`, dir, endpoint)}.Start(t)
}

func serveFromCLI(t *testing.T, v version, dir, endpoint string) {
	rig.Launch(t, exec.Command(v.cli, "profiles", "serve", dir, "--endpoint", endpoint))
}

func awaitListening(t *testing.T, endpoint string) {
	rig.Until(t, "the server to listen", func() bool {
		conn, err := net.Dial("tcp", endpoint)
		return err == nil && conn.Close() == nil
	})
}

func get(t *testing.T, endpoint, route string) (contentType, body string) {
	client := http.Client{Timeout: rig.Patience}
	resp, err := client.Get("http://" + endpoint + route)
	require.NoError(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, resp.StatusCode, "%s: %s", route, data)
	return resp.Header.Get("Content-Type"), string(data)
}
