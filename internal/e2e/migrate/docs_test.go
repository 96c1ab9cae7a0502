// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package migrate

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func TestTheDocsShowWhatTheCommandsPrint(t *testing.T) {
	page := filepath.Join(rig.Root(t), "docs", "replace-filters.md")
	configs := rig.CodeBlocks(t, page, "yaml")
	migrated, _ := mustRun(t, "migrate", rig.WriteFile(t, "config.yaml", configs[0]))
	assert.Contains(t, migrated, configs[1])
	report, _ := mustRun(t, "explain", rig.WriteFile(t, "migrated.yaml", migrated), "testdata/sample.json")
	assert.Equal(t, rig.CodeBlocks(t, page, "text")[0], report)
}
