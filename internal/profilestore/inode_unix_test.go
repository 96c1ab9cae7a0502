// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package profilestore

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACgroupMadeAnewSaysNothingOfTheOldRun(t *testing.T) {
	dir, cgroupDir := t.TempDir(), filepath.Join(t.TempDir(), "unit")
	w := dieInCgroup(t, dir, cgroupDir)
	require.NoError(t, os.Rename(cgroupDir, cgroupDir+".old"))
	put(t, "oom_kill 7\n", cgroupDir, "memory.events")
	assert.Equal(t, LikelyOOM, read(t, dir, w).Outcome)
}
