// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package released

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func checkFlags(t *testing.T, release, today version) {
	assertKept(t, commandsAndFlags(t, release), commandsAndFlags(t, today))
}

var (
	subcommandLine = regexp.MustCompile(`(?m)^  ([a-z][-\w]*) `)
	flagLine       = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[-\w]+)( \S+)?  .*?( \(default .*\))?$`)
)

// commandsAndFlags reads the help of a command, and of all the commands below it.
func commandsAndFlags(t *testing.T, v version, words ...string) []string {
	help := rig.Output(t, exec.Command(v.cli, slices.Concat(words, []string{"--help"})...))
	command := strings.TrimSpace("bulkhead " + strings.Join(words, " "))
	facts := []string{command}

	flags := flagLine.FindAllStringSubmatch(help, -1)
	require.NotEmpty(t, flags, help)
	for _, flag := range flags {
		short, long, argument, byDefault := flag[1], flag[2], flag[3], flag[4]
		if argument != "" {
			long += " VALUE"
		}
		facts = append(facts, command+" "+long+byDefault)
		if short != "" {
			facts = append(facts, command+" "+short)
		}
	}

	_, subcommands, _ := strings.Cut(help, "Available Commands:\n")
	subcommands, _, _ = strings.Cut(subcommands, "\n\n")
	for _, subcommand := range subcommandLine.FindAllStringSubmatch(subcommands, -1) {
		facts = append(facts, commandsAndFlags(t, v, slices.Concat(words, subcommand[1:])...)...)
	}
	return facts
}

func checkJSONFields(t *testing.T, release, today version) {
	rings := filepath.Join(release.root, "internal", "ringstore", "testdata", "format1.db")
	for _, args := range [][]string{
		{"profiles", "report", snapshots(t, release), "--json"},
		{"rings", "list", rings, "--all", "--json"},
		{"rings", "explain", rings, "röot", "--json"},
		{"rings", "experiments", rings, "--json"},
	} {
		t.Run(args[0]+" "+args[1], func(t *testing.T) {
			assertKept(t, fields(t, rig.Output(t, exec.Command(release.cli, args...))), fields(t, rig.Output(t, exec.Command(today.cli, args...))))
		})
	}
}

// snapshots copies the release's snapshot directory. It damages one file, so that a report has problems to list.
func snapshots(t *testing.T, release version) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join(release.root, "internal", "profilestore", "testdata", "format1"))))
	descriptions := rig.Glob(t, dir, "*/*-interval.json")
	require.NoError(t, os.WriteFile(filepath.Join(dir, descriptions[0]), []byte("damaged"), 0o644))
	return dir
}

// fields lists the path and the type of each value in a JSON document.
func fields(t *testing.T, document string) []string {
	// JSON has one type of number, where YAML has two.
	types := strings.NewReplacer("!!int", "number", "!!float", "number", "!!", "")
	var facts []string
	walk(t, document, func(path string, node *yaml.Node) {
		facts = append(facts, path+": "+types.Replace(node.ShortTag()))
	})
	return facts
}
