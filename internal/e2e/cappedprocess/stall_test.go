// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package cappedprocess

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func TestAStalledReadHoldsUpNeitherAReloadNorAStop(t *testing.T) {
	// The first scrape of each run reads mountinfo, which here is a pipe that nobody writes to.
	root := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(root, "proc/self"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, "proc/stat"), []byte("btime 1700000000\n"), 0o644))
	require.NoError(t, syscall.Mkfifo(filepath.Join(root, "proc/self/mountinfo"), 0o600))

	c := startOurs(t, rig.Setup{}, time.Second, fmt.Sprintf("root_path: %q", root))
	began := time.Now()
	c.Reload()
	t.Log("the reload took", time.Since(began))
	c.Stop()
	assert.Equal(t, 2, strings.Count(c.Log(), "without the scrape in progress"))
}
