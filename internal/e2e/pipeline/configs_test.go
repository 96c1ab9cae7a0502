// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package pipeline

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

var withProfiles = []string{"--feature-gates=service.profilesSupport"}

func TestValidateNamesTheBadKey(t *testing.T) {
	for name, tc := range map[string]struct {
		overlay string
		want    []string
	}{
		"a wrong key in the receiver":       {"receivers: {cappedprocess: {max_proceses: 5}}", []string{"max_proceses"}},
		"a wrong key in the extension":      {"extensions: {selfprofiler: {memory: {limit: 5}}}", []string{"memory", "limit"}},
		"a wrong key in a ring":             {"processors: {ringclassifier: {rings: {ring_0: {buget: 5}}}}", []string{"buget"}},
		"a wrong key in a rule":             {"processors: {routingfilter: {metrics: {rules: [{name: a, acton: drop}]}}}", []string{"acton"}},
		"a negative cap":                    {"receivers: {cappedprocess: {max_processes: -1}}", []string{"max_processes"}},
		"a negative retention":              {"extensions: {selfprofiler: {retention: {max_size_mib: -1}}}", []string{"max_size_mib"}},
		"a negative number of ring entries": {"processors: {ringclassifier: {state: {max_entries: -1}}}", []string{"max_entries"}},
		"a bad filter condition": {
			`processors: {routingfilter: {metrics: {rules: [{name: broken, action: drop, conditions: ['metric.name === 1']}]}}}`,
			[]string{"broken", "conditions"},
		},
		"a bad ring condition": {
			`processors: {ringclassifier: {rules: [{name: broken, ring: 0, conditions: ['resource.attributes[']}]}}`,
			[]string{"broken", "conditions"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := rig.Setup{Config: rig.Example(t, "host.yaml"), Overlay: tc.overlay}.Validate(t)
			require.Error(t, err)
			for _, want := range tc.want {
				assert.Contains(t, out, want)
			}
		})
	}
}

func TestExamplesValidateAndTouchNoFile(t *testing.T) {
	for _, path := range rig.Glob(t, rig.Root(t), "examples/*.yaml") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := t.TempDir()
			out, err := rig.Setup{Config: rig.Example(t, filepath.Base(path)), Args: withProfiles, Dir: dir}.Validate(t)
			require.NoError(t, err, out)
			assert.Empty(t, out)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			assert.Empty(t, left)
		})
	}
}

func TestConfigsInTheDocsValidate(t *testing.T) {
	for name, setup := range rig.ConfigsInDocs(t, rig.Root(t)) {
		t.Run(name, func(t *testing.T) {
			out, err := setup.Validate(t)
			require.NoError(t, err, out)
		})
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#\s]*)(?:#([^)]*))?\)`)
	var broken []string
	for _, page := range rig.Docs(t, rig.Root(t)) {
		path := filepath.Join(rig.Root(t), page)
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, m := range link.FindAllStringSubmatch(string(text), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !slices.Contains(anchors(t, target), m[2]) {
				broken = append(broken, path+": "+m[0])
			}
		}
	}
	assert.Empty(t, strings.Join(broken, "\n"))
}

// anchors lists the headings of a Markdown file, as GitHub names them in links.
func anchors(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	punctuation := regexp.MustCompile(`[^\w -]`)
	var names []string
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(string(text), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return names
}
