// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap/confmaptest"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const unitFile = "systemd/otelcol-bulkhead.service"

// only returns the one match of a line's pattern in an example.
func only(t *testing.T, example, pattern string) string {
	found := rig.Captures(`(?m)^`+pattern+`$`, rig.Example(t, example))
	require.Len(t, found, 1, "%s in %s", pattern, example)
	return found[0]
}

func imageUser(t *testing.T) string { return only(t, "docker/Dockerfile", `USER (\d+:\d+)`) }

func TestDockerfileFitsTheCheckout(t *testing.T) {
	const dockerfile = "docker/Dockerfile"
	module, err := os.ReadFile(filepath.Join(rig.Root(t), "cmd", "bulkhead", "go.mod"))
	require.NoError(t, err)
	assert.Contains(t, string(module), "\ngo "+only(t, dockerfile, `FROM golang:(\S+) AS build`)+".")

	for binary := range strings.FieldsSeq(only(t, dockerfile, `COPY --from=build (.+) /usr/local/bin/`)) {
		assert.FileExists(t, rig.Binary(t, strings.TrimPrefix(binary, "/src/bin/")))
	}
	config := rig.Example(t, only(t, dockerfile, `COPY examples/(\S+) `+only(t, dockerfile, `CMD \["--config", "([^"]+)".*`)))
	assert.Contains(t, config, "${env:STATE_DIRECTORY")
	state := only(t, dockerfile, `ENV STATE_DIRECTORY=(.+)`)
	assert.Equal(t, state, only(t, dockerfile, `VOLUME (.+)`))
	assert.Equal(t, imageUser(t), strings.Replace(only(t, dockerfile, `.*install -d .* -o (\d+ -g \d+) /skeleton`+state), " -g ", ":", 1))
}

// This fails after a release that has left a tag behind.
func TestImageTagsAreThePacksVersion(t *testing.T) {
	root := rig.Root(t)
	find := func(pattern string, files ...string) (found []string) {
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(root, file))
			require.NoError(t, err)
			found = append(found, rig.Captures(pattern, string(text))...)
		}
		return found
	}
	files := append(rig.Docs(t, root), rig.Glob(t, root, "examples/*/*")...)
	tags := find(`otelcol-bulkhead(?::|\s+tag: )(\d\S*)`, files...)
	assert.Equal(t, find(`version: v(\S+)`, "versions.yaml"), slices.Compact(tags))
}

// The drill of the services shows that the manifest's privileges are enough.
func TestDockerCommandHasThePrivilegesOfTheDaemonSet(t *testing.T) {
	blocks := rig.CodeBlocks(t, filepath.Join(rig.Root(t), "docs", "deploy.md"), "sh")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "docker run -d") })
	require.GreaterOrEqual(t, i, 0)

	agent := readManifests(t).agent(t)
	security := agent.collector.SecurityContext
	assert.Contains(t, blocks[i], fmt.Sprintf("--user %d ", *agent.Spec.SecurityContext.RunAsUser))
	assert.Equal(t, fmt.Sprint(security.Capabilities.Drop), fmt.Sprint(rig.Captures(`--cap-drop (\w+)`, blocks[i])))
	assert.Equal(t, fmt.Sprint(security.Capabilities.Add), fmt.Sprint(rig.Captures(`--cap-add (\w+)`, blocks[i])))
	assert.Contains(t, blocks[i], "apparmor="+strings.ToLower(string(security.AppArmorProfile.Type)))
}

func TestUnitFitsTheAgentConfig(t *testing.T) {
	assert.NotEmpty(t, only(t, unitFile, `StateDirectory=(.+)`))
	for _, variable := range []string{"STATE_DIRECTORY", only(t, unitFile, `Environment=(\w+)=%H`)} {
		assert.Contains(t, rig.Example(t, "agent.yaml"), "${env:"+variable)
	}
	config, err := confmaptest.LoadConf(filepath.Join(rig.Root(t), "examples", "agent.yaml"))
	require.NoError(t, err)
	kill, err := strconv.ParseInt(only(t, unitFile, `MemoryMax=(\d+)M`), 10, 64)
	require.NoError(t, err)
	checkMemory(t, config, only(t, unitFile, `Environment=GOMEMLIMIT=(.+)`), kill)
}
