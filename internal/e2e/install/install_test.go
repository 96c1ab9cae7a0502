// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

// Package install takes the pack as a stranger does, from outside the checkout.
// Its drills use what is committed.
package install

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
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
	s := newStranger(t, "v0.165.0")
	s.run("git", "clone", "--quiet", rig.Root(t), "bulkhead")
	runsTheMainJob(t, s.build(readmeLines(t)))
}

func TestDrillInstallOnTheNextCollector(t *testing.T) {
	s := newStranger(t, "v0.166.0")
	s.run("git", "clone", "--quiet", rig.Root(t), "bulkhead")
	binary := s.build(readmeLines(t))
	assert.Contains(t, s.run("go", "version", "-m", binary), "go.opentelemetry.io/collector/otelcol\tv0.166.0")
	runsTheMainJob(t, binary)
}

func TestDrillInstallFromTheArchives(t *testing.T) {
	s := newStranger(t, "v0.165.0")
	s.release("v0.7.1")
	s.run("make", "-C", "origin", "dist", "PLATFORMS=linux/"+runtime.GOARCH)
	s.run("sh", "-c", "cd origin/dist && sha256sum --check --strict SHA256SUMS")
	for folder, kind := range map[string]string{"bulkhead": "source", "binaries": "linux_" + runtime.GOARCH} {
		s.run("mkdir", folder)
		s.run("tar", "-xzf", "origin/dist/bulkhead_v0.7.1_"+kind+".tar.gz", "--strip-components=1", "-C", folder)
	}
	s.run("rm", "-rf", "origin")

	assert.Contains(t, s.run("binaries/bulkhead", "version"), "bulkhead v0.7.1 ")
	assert.Contains(t, s.run("binaries/otelcol-bulkhead", "--version"), "0.7.1")
	runsTheMainJob(t, filepath.Join(s.dir, "binaries", "otelcol-bulkhead"))
	runsTheMainJob(t, s.build(rig.BuilderLines(t, filepath.Join(s.dir, "bulkhead", "README.md"))))
}

func TestDrillInstallFromTags(t *testing.T) {
	const version = "v0.7.2-rc.1"
	s := newStranger(t, "v0.165.0")
	s.release(version)
	// A module cache of its own keeps the made-up release out of the user's.
	shared := strings.Fields(s.run("go", "env", "GOMODCACHE", "GOPROXY"))
	s.env = append(s.env, "GOPRIVATE="+root, "GOBIN="+s.dir, "GOFLAGS=-trimpath -modcacherw",
		"GOMODCACHE="+t.TempDir(), "GOPROXY=file://"+shared[0]+"/cache/download,"+shared[1],
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+s.dir+"/origin.insteadOf", "GIT_CONFIG_VALUE_0=https://"+root)

	lines := rig.BuilderLines(t, filepath.Join(s.dir, "origin", "README.md"))
	lines = regexp.MustCompile(`(?m)^ +path:.*\n|^replaces:(?s:.*)`).ReplaceAllString(lines, "")
	runsTheMainJob(t, s.build(lines))

	s.run("go", "install", root+"/cmd/bulkhead@"+version)
	assert.Contains(t, s.run("./bulkhead", "version"), "bulkhead "+version+" ")

	components := regexp.MustCompile(`gomod: (\S+)`).FindAllStringSubmatch(lines, -1)
	require.Len(t, components, 7)
	for _, m := range components {
		module, folder := m[1], filepath.Base(m[1])
		s.write(folder+"/go.mod", fmt.Sprintf("module alone\ngo 1.26.0\nrequire %s %s\n", module, version))
		s.write(folder+"/alone.go", fmt.Sprintf("package alone\nimport c %q\nvar _ = c.NewFactory\n", module))
		s.run("go", "-C", folder, "mod", "tidy")
		s.run("go", "-C", folder, "build")
		assert.Contains(t, s.run("go", "-C", folder, "list", "-m", "go.opentelemetry.io/collector/component"), " v1.71.0", "%s raises the Collector", folder)
		if folder == "selfprofilerextension" {
			assert.NotRegexp(t, "ottl|bbolt", s.run("go", "-C", folder, "list", "-deps"))
		}
	}
}

// stranger works in a folder of their own, at one Collector release.
type stranger struct {
	t              *testing.T
	dir, collector string
	env            []string
}

func newStranger(t *testing.T, collector string) *stranger {
	// Our own make's variables must not reach theirs.
	env := slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(MAKE|MFLAGS|BUILDER_CONFIG)`).MatchString)
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		env = append(env, "GIT_"+role+"_NAME=drill", "GIT_"+role+"_EMAIL=drill@localhost")
	}
	return &stranger{t: t, dir: t.TempDir(), collector: collector, env: env}
}

func (s *stranger) run(program string, args ...string) string {
	s.t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	return rig.Output(s.t, cmd)
}

func (s *stranger) write(name, text string) {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o644))
}

// release tags a scratch clone called origin.
func (s *stranger) release(version string) {
	s.run("git", "clone", "--quiet", "--no-tags", rig.Root(s.t), "origin")
	s.run("make", "-C", "origin", "release", "VERSION="+version)
	s.run("make", "-C", "origin", "check-versions", "check-tidy")
}

// build adds the README's lines to a builder config that has the rest of what the main job needs.
func (s *stranger) build(lines string) string {
	s.write("builder-config.yaml", "dist: {name: theirs, output_path: ./_build}\n"+
		fmt.Sprintf("exporters:\n  - gomod: %s/exporter/prometheusexporter %s\n", contrib, s.collector)+
		strings.Replace(lines, "processors:\n", fmt.Sprintf("processors:\n  - gomod: %s/processor/resourceprocessor %s\n", contrib, s.collector), 1))
	s.run("go", "run", "go.opentelemetry.io/collector/cmd/builder@"+s.collector, "--config", "builder-config.yaml")
	return filepath.Join(s.dir, "_build", "theirs")
}

func readmeLines(t *testing.T) string {
	return rig.BuilderLines(t, filepath.Join(rig.Root(t), "README.md"))
}

func runsTheMainJob(t *testing.T, binary string) {
	endpoint := rig.Endpoint(t)
	setup := rig.HostExample(t, endpoint, "")
	setup.Binary, setup.Dir = binary, t.TempDir()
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
