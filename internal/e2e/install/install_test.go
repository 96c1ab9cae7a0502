// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

// Package install takes the pack as a new user does, from outside the checkout.
// Its drills use what is committed.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const (
	root    = "github.com/bulkhead-otel/bulkhead"
	contrib = "github.com/open-telemetry/opentelemetry-collector-contrib"
)

func TestDrillInstallFromAClone(t *testing.T) {
	w := newWorkspace(t, "v0.165.0")
	w.run("git", "clone", "--quiet", rig.Root(t), "bulkhead")
	runsTheMainJob(t, w.build(readmeLines(t)))
}

func TestDrillInstallOnTheNextCollector(t *testing.T) {
	w := newWorkspace(t, "v0.166.0")
	w.run("git", "clone", "--quiet", rig.Root(t), "bulkhead")
	binary := w.build(readmeLines(t))
	assert.Contains(t, w.run("go", "version", "-m", binary), "go.opentelemetry.io/collector/otelcol\tv0.166.0")
	runsTheMainJob(t, binary)
}

func TestDrillInstallFromTheArchives(t *testing.T) {
	w := newWorkspace(t, "v0.165.0")
	w.release("v0.7.1")
	w.run("make", "-C", "origin", "dist", "PLATFORMS=linux/"+runtime.GOARCH)
	w.run("sh", "-c", "cd origin/dist && sha256sum --check --strict SHA256SUMS")
	for folder, kind := range map[string]string{"bulkhead": "source", "binaries": "linux_" + runtime.GOARCH} {
		w.run("mkdir", folder)
		w.run("tar", "-xzf", "origin/dist/bulkhead_v0.7.1_"+kind+".tar.gz", "--strip-components=1", "-C", folder)
	}
	sums := w.run("cat", "origin/dist/SHA256SUMS")
	for _, format := range []string{"deb", "rpm"} {
		assert.Contains(t, sums, "bulkhead_v0.7.1_linux_"+runtime.GOARCH+"."+format)
	}
	w.run("rm", "-rf", "origin")

	assert.Contains(t, w.run("binaries/bulkhead", "version"), "bulkhead v0.7.1 ")
	assert.Contains(t, w.run("binaries/otelcol-bulkhead", "--version"), "0.7.1")
	runsTheMainJob(t, filepath.Join(w.dir, "binaries", "otelcol-bulkhead"))
	runsTheMainJob(t, w.build(rig.BuilderLines(t, filepath.Join(w.dir, "bulkhead", "README.md"))))
}

func TestDrillInstallFromTags(t *testing.T) {
	const version = "v0.7.2-rc.1"
	w := newWorkspace(t, "v0.165.0")
	w.release(version)
	// A module cache of its own keeps the made-up release out of the user's.
	shared := strings.Fields(w.run("go", "env", "GOMODCACHE", "GOPROXY"))
	w.env = append(w.env, "GOPRIVATE="+root, "GOBIN="+w.dir, "GOFLAGS=-trimpath -modcacherw",
		"GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+shared[0]+"/cache/download,"+shared[1],
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+w.dir+"/origin.insteadOf", "GIT_CONFIG_VALUE_0=https://"+root)

	lines := rig.BuilderLines(t, filepath.Join(w.dir, "origin", "README.md"))
	lines = regexp.MustCompile(`(?m)^ +path:.*\n|^replaces:(?s:.*)`).ReplaceAllString(lines, "")
	runsTheMainJob(t, w.build(lines))

	w.run("go", "install", root+"/cmd/bulkhead@"+version)
	assert.Contains(t, w.run("./bulkhead", "version"), "bulkhead "+version+" ")
	assert.Contains(t, w.run("./bulkhead", "processes", "--interval", "100ms"), "with the cap")

	components := regexp.MustCompile(`gomod: (\S+)`).FindAllStringSubmatch(lines, -1)
	require.Len(t, components, 7)
	for _, m := range components {
		module, folder := m[1], filepath.Base(m[1])
		w.write(folder+"/go.mod", fmt.Sprintf("module alone\ngo 1.26.0\nrequire %s %s\n", module, version))
		w.write(folder+"/alone.go", fmt.Sprintf("package alone\nimport c %q\nvar _ = c.NewFactory\n", module))
		w.run("go", "-C", folder, "mod", "tidy")
		w.run("go", "-C", folder, "build")
		const component = "go.opentelemetry.io/collector/component"
		required := w.run("go", "-C", filepath.Join("origin", strings.TrimPrefix(module, root)), "list", "-m", component)
		assert.Equal(t, required, w.run("go", "-C", folder, "list", "-m", component), "%s raises the Collector", folder)
		if folder == "selfprofilerextension" {
			assert.NotRegexp(t, "ottl|bbolt", w.run("go", "-C", folder, "list", "-deps"))
		}
	}
}

// workspace is a new user's own folder, at one Collector release.
type workspace struct {
	t              *testing.T
	dir, collector string
	env            []string
}

func newWorkspace(t *testing.T, collector string) *workspace {
	env := rig.EnvForMake()
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		env = append(env, "GIT_"+role+"_NAME=drill", "GIT_"+role+"_EMAIL=drill@localhost")
	}
	return &workspace{t: t, dir: t.TempDir(), collector: collector, env: env}
}

func (w *workspace) run(program string, args ...string) string {
	w.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = w.dir
	cmd.Env = w.env
	return rig.Output(w.t, cmd)
}

func (w *workspace) write(name, text string) {
	path := filepath.Join(w.dir, name)
	require.NoError(w.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(w.t, os.WriteFile(path, []byte(text), 0o644))
}

// release tags a scratch clone called origin.
func (w *workspace) release(version string) {
	w.run("git", "clone", "--quiet", "--no-tags", rig.Root(w.t), "origin")
	w.run("make", "-C", "origin", "release", "VERSION="+version)
	w.run("make", "-C", "origin", "check-versions", "check-tidy")
}

// build adds the README's lines to a builder config that has the rest of what the main job needs.
func (w *workspace) build(lines string) string {
	w.write("builder-config.yaml", "dist: {name: theirs, output_path: ./_build}\n"+
		fmt.Sprintf("exporters:\n  - gomod: %s/exporter/prometheusexporter %s\n", contrib, w.collector)+
		strings.Replace(lines, "processors:\n", fmt.Sprintf("processors:\n  - gomod: %s/processor/resourceprocessor %s\n", contrib, w.collector), 1))
	w.run("go", "run", "go.opentelemetry.io/collector/cmd/builder@"+w.collector, "--config", "builder-config.yaml")
	return filepath.Join(w.dir, "_build", "theirs")
}

func readmeLines(t *testing.T) string {
	return rig.BuilderLines(t, filepath.Join(rig.Root(t), "README.md"))
}

func runsTheMainJob(t *testing.T, binary string) {
	endpoint := rig.Endpoint(t)
	setup := rig.HostExample(t, endpoint, "")
	setup.Binary = binary
	setup.Dir = t.TempDir()
	c := setup.Start(t)
	rig.Until(t, "the collector's own process at the Prometheus endpoint", func() bool {
		return rig.Scrape(t, "http://"+endpoint+"/metrics").Select("process_memory_usage_bytes", "process_pid", fmt.Sprint(c.PID())).Sum() > 0
	})
	c.Stop()
	assert.FileExists(t, filepath.Join(setup.Dir, ".state", "rings.db"))
	heaps, err := filepath.Glob(filepath.Join(setup.Dir, ".state", "profiles", "*", "*heap*.pb.gz"))
	require.NoError(t, err)
	assert.NotEmpty(t, heaps)
}
