// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

// Package checks shows that the scripts in .ci fail when they should. It needs jq, and gotestsum, which make puts on PATH.
package checks

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// checkout returns a module that has a copy of .ci, and the given files.
func checkout(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, ".ci"), os.DirFS(filepath.Join(rig.Root(t), ".ci"))))
	require.NoError(t, os.Mkdir(filepath.Join(dir, "sample"), 0o755))
	files["go.mod"] = "module github.com/bulkhead-otel/bulkhead\ngo 1.26.0\n"
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return dir
}

// assertProblem runs a script of .ci, which must fail and print the problem. If that is empty, it must succeed.
func assertProblem(t *testing.T, problem, dir, script string, args ...string) {
	cmd := exec.Command(filepath.Join(dir, ".ci", script), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	assert.Equal(t, problem != "", err != nil, "%v: %s", err, out)
	assert.Contains(t, string(out), problem)
}

func TestDrillOnlyPassesAndListedSkipsAreAccepted(t *testing.T) {
	const skipped = "SKIPPED, and not in .ci/allowed-skips: sample TestIt"
	for _, tc := range []struct{ name, body, allowed, flag, problem string }{
		{name: "a pass"},
		{name: "a listed skip", body: "t.Skip()", allowed: "sample TestIt # It needs a tape drive."},
		{name: "a skip", body: "t.Skip()", problem: skipped},
		{name: "a skip without a reason", body: "t.Skip()", allowed: "sample TestIt #\n# A comment.", problem: skipped},
		{name: "a skip of a subtest", body: `t.Run("part", (*testing.T).SkipNow)`, allowed: "sample TestIt # Only the whole.", problem: skipped + "/part"},
		{name: "a failure", body: "t.Fail()", problem: "FAILED: sample TestIt"},
		{name: "a hang", body: "select {}", flag: "-timeout=1s", problem: "HUNG OR CRASHED: sample TestIt"},
		{name: "a compile error", body: "missing()", problem: "FAILED: sample (the package)"},
		{name: "no test", flag: "-run=Absent", problem: "NO TEST RAN"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dir := checkout(t, map[string]string{
				".ci/allowed-skips":     tc.allowed,
				"sample/sample_test.go": "package sample\nimport \"testing\"\nfunc TestIt(t *testing.T) {" + tc.body + "}",
			})
			assertProblem(t, tc.problem, dir, "go-test", "./...", cmp.Or(tc.flag, "-count=1"))
		})
	}
}

func TestDrillHeadersThatAssignToFieldsAreRefused(t *testing.T) {
	for header, problem := range map[string]string{
		"if a.b = f(); a.b {":             "sample.go:1:",
		"} else if m[k] = 1; ok {":        "sample.go:1:",
		"switch a.b, c = x, y; {":         "sample.go:1:",
		"if s.n++; s.n > 3 {":             "sample.go:1:",
		"for _, s.v = range x {":          "sample.go:1:",
		"if x := a.b; x {":                "",
		"if a.b <= c && a.d != 1 {":       "",
		`if strings.Contains(s, " = ") {`: "",
	} {
		t.Run(header, func(t *testing.T) {
			dir := checkout(t, map[string]string{"sample/sample.go": "\t" + header + "\n"})
			rig.Output(t, exec.Command("git", "init", "--quiet", dir))
			assertProblem(t, problem, dir, "check-headers", "sample")
		})
	}
}
