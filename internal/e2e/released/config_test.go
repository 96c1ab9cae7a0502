// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package released

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const profilesGate = "--feature-gates=service.profilesSupport"

func checkExamples(t *testing.T, release, today version) {
	setups := rig.ConfigsInDocs(t, release.root)
	for _, name := range rig.Glob(t, release.root, "examples/*.yaml") {
		setups[name] = rig.Setup{Config: readFile(t, release.root, name), Args: []string{profilesGate}}
	}
	t.Logf("the release has %d configs", len(setups))
	for name, setup := range setups {
		setup.Binary = today.collector
		out, err := setup.Validate(t)
		assert.NoError(t, err, "%s: %s", name, out)
	}
}

// checkConfigKeys has the release fill in its defaults. Today's collector must fill in the same, and accept them spelt out.
func checkConfigKeys(t *testing.T, release, today version) {
	for _, name := range []string{"defaults.yaml", "busy.yaml"} {
		assertKept(t, settings(t, printConfig(t, release, name)), settings(t, printConfig(t, today, name)))
	}
	out, err := rig.Setup{Binary: today.collector, Config: printConfig(t, release, "defaults.yaml")}.Validate(t)
	require.NoError(t, err, out)
}

func printConfig(t *testing.T, v version, name string) string {
	return rig.Output(t, exec.Command(v.collector, "print-config", profilesGate, "--mode=unredacted", "--config", filepath.Join("testdata", name)))
}

// settings lists the keys of our components with their values. A list also tells its length, as a longer default is another default.
func settings(t *testing.T, config string) []string {
	var facts []string
	walk(t, config, func(path string, node *yaml.Node) {
		switch {
		case strings.HasPrefix(path, "service::"), strings.HasPrefix(path, "exporters::"):
		case node.Kind == yaml.SequenceNode:
			facts = append(facts, fmt.Sprintf("%s has %d entries", path, len(node.Content)))
		default:
			facts = append(facts, path+": "+node.Value)
		}
	})
	return facts
}
