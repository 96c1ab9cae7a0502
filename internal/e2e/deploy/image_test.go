// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// standInMake puts the binaries that are already built where "make build" would.
const standInMake = `#!/bin/sh
set -e
test "$*" = build
test -f Makefile
mkdir bin
cp /built/* bin
`

// TestDrillDeployImage pulls nothing: this host's programs stand in for the golang image.
func TestDrillDeployImage(t *testing.T) {
	skipWithout(t, "buildah")
	if os.Geteuid() != 0 {
		t.Skip("this drill needs root")
	}
	storage := t.TempDir()
	buildah := func(args ...string) *exec.Cmd {
		cmd := exec.Command("buildah", append([]string{"--root", storage + "/root", "--runroot", storage + "/run", "--storage-driver", "vfs"}, args...)...)
		cmd.Dir = rig.Root(t)
		cmd.Env = append(os.Environ(), "BUILDAH_ISOLATION=chroot")
		return cmd
	}
	do := func(args ...string) string { return strings.TrimSpace(rig.Output(t, buildah(args...))) }

	base := do("from", "scratch")
	do("copy", "--chmod", "755", base, rig.WriteFile(t, "make", standInMake), "/stand-in/make")
	do("copy", base, rig.Binary(t, "otelcol-bulkhead"), rig.Binary(t, "bulkhead"), "/built/")
	do("copy", base, rig.WriteFile(t, "none.crt", ""), "/etc/ssl/certs/ca-certificates.crt")
	do("config", "--env", "PATH=/stand-in:/usr/bin:/bin", base)
	do("commit", "--quiet", base, only(t, "docker/Dockerfile", `FROM (\S+) AS build`))
	build := []string{"build", "--pull-never", "--file", filepath.Join("examples", "docker", "Dockerfile"), "--tag", "image"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			build = append(build, "--volume", fmt.Sprintf("%s:%[1]s:ro", dir))
		}
	}
	do(append(build, ".")...)

	var writes atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { writes.Add(1) }))
	defer backend.Close()
	container := do("from", "--pull-never", "image")
	command := strings.Fields(do("inspect", "--format", "{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{range .OCIv1.Config.Cmd}}{{.}} {{end}}", container))
	run := append([]string{"run", "--env", "REMOTE_WRITE_URL=" + backend.URL, container, "--"}, command...)
	collector := rig.Launch(t, buildah(append(run, "--set", "service::telemetry::metrics::level=none")...))
	// buildah passes SIGTERM on as SIGKILL, and then fails.
	kill := func() {
		if collector.Running() {
			collector.Signal(syscall.SIGTERM)
			require.Error(t, collector.Wait())
		}
	}
	t.Cleanup(kill)
	collector.WaitLog("Everything is ready")
	rig.Until(t, "a remote write", func() bool { return writes.Load() > 0 })
	kill()

	state := only(t, "docker/Dockerfile", `VOLUME (.+)`)
	assert.Contains(t, do("run", container, "--", "/usr/local/bin/bulkhead", "profiles", "list", state+"/profiles"), "killed")
	assert.NotContains(t, collector.Log(), "\terror\t")
}
