// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
)

// Glob returns the files under root that match, relative to root. Each pattern must match some.
func Glob(tb TB, root string, patterns ...string) []string {
	tb.Helper()
	var names []string
	for _, pattern := range patterns {
		found, err := fs.Glob(os.DirFS(root), pattern)
		require.NoError(tb, err)
		require.NotEmpty(tb, found, pattern)
		names = append(names, found...)
	}
	return names
}

// Docs returns the Markdown pages of the checkout at root, relative to root.
func Docs(tb TB, root string) []string {
	tb.Helper()
	return Glob(tb, root, "*.md", "docs/*.md", "docs/*/*.md", "*/*/README.md")
}

// CodeBlocks returns the fenced blocks of one language in a Markdown file.
func CodeBlocks(tb TB, path, language string) []string {
	tb.Helper()
	text, err := os.ReadFile(path)
	require.NoError(tb, err)
	var blocks []string
	for _, m := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, m[1])
	}
	return blocks
}

// BuilderLines returns the lines that a README has its readers add to their builder config.
func BuilderLines(tb TB, readme string) string {
	tb.Helper()
	blocks := CodeBlocks(tb, readme, "yaml")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "gomod:") })
	require.GreaterOrEqual(tb, i, 0, "the README has no lines for a builder config")
	return blocks[i]
}

// ConfigsInDocs returns the collector configs in the docs at root, by page and number, ready to validate.
// A fragment needs no pipeline that uses it, since "validate" checks unused components too.
func ConfigsInDocs(tb TB, root string) map[string]Setup {
	tb.Helper()
	const pipeline = `
receivers: {otlp/docs: {protocols: {http: {endpoint: "localhost:4318"}}}}
exporters: {nop/docs: {}}
service: {pipelines: {metrics/docs: {receivers: [otlp/docs], exporters: [nop/docs]}}}
`
	section := regexp.MustCompile(`(?m)^(receivers|processors|connectors|exporters|extensions):`)
	setups := map[string]Setup{}
	for _, page := range Docs(tb, root) {
		for i, block := range CodeBlocks(tb, filepath.Join(root, page), "yaml") {
			if section.MatchString(block) && !strings.Contains(block, "gomod:") {
				name := fmt.Sprintf("%s#%d", page, i+1)
				setups[name] = Setup{Config: pipeline, Overlay: block, Args: []string{"--feature-gates=service.profilesSupport"}}
			}
		}
	}
	require.NotEmpty(tb, setups)
	return setups
}
