// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

func TestAPanicInAReadReachesTheCallerWithItsStack(t *testing.T) {
	defer func() {
		assert.Regexp(t, `(?s)^a bug\n.*blocked_linux_test.go`, recover())
	}()
	_, _ = readOrAbandon(new(stuckReads), "file", func() (int, error) { panic("a bug") })
}

func TestAStalledPasswdCostsOnlyTheNamesThatAreNotKnownYet(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(root, "etc"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(root, passwdPath), []byte("app:x:7:7::/:\n"), 0o644))
	synctest.Test(t, func(t *testing.T) {
		nextScrape := func(u *users) (string, error) {
			u.checked = false
			return u.name(7)
		}
		running, reloaded := &users{root: root}, &users{root: root}
		_, err := nextScrape(running)
		require.NoError(t, err)

		disk := make(chan struct{})
		_, err = readOrAbandon(&stuckPasswd, root, func() (struct{}, error) { return <-disk, nil })
		require.ErrorIs(t, err, source.ErrBlocked)
		name, err := nextScrape(running)
		require.NoError(t, err)
		assert.Equal(t, "app", name)
		_, err = nextScrape(reloaded)
		require.ErrorIs(t, err, source.ErrBlocked)

		close(disk)
		synctest.Wait()
		name, err = nextScrape(reloaded)
		require.NoError(t, err)
		assert.Equal(t, "app", name)
	})
}
