// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package released

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// checkBuilderConfig puts today's tree under the lines of the release's README: all of them, and
// then those of each component alone, with only the "replaces" that it needed then.
func checkBuilderConfig(t *testing.T, release, today version) {
	lines := rig.BuilderLines(t, filepath.Join(release.root, "README.md"))
	resolve(t, today, lines)

	replaces := regexp.MustCompile(`(?m)^  - (\S+) => .*\n`).FindAllStringSubmatch(lines, -1)
	components := regexp.MustCompile(`  - gomod: .*\n +path: \./bulkhead/((\w+)/\w+)\n`).FindAllStringSubmatch(lines, -1)
	require.Len(t, components, strings.Count(lines, "gomod:"))
	for _, component := range components {
		entry, folder, class := component[0], component[1], component[2]
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var needed strings.Builder
			for _, replace := range replaces {
				line, module := replace[0], replace[1]
				if strings.Contains(readFile(t, release.root, folder, "go.mod"), module+" v") {
					needed.WriteString(line)
				}
			}
			resolve(t, today, fmt.Sprintf("%ss:\n%sreplaces:\n%s", class, entry, &needed))
		})
	}
}

// resolve has OCB find every module and package. It leaves out compiling, as the reference collector has the same packages.
func resolve(t *testing.T, today version, lines string) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink(today.root, filepath.Join(dir, "bulkhead")))
	config := rig.WriteFile(t, "builder-config.yaml", "dist: {name: theirs, output_path: ./_build}\n"+lines)
	builder := exec.Command(filepath.Join(today.root, ".tools", "builder"), "--skip-compilation", "--config", config)
	builder.Dir = dir
	rig.Output(t, builder)
}
