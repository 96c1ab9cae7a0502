// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package ringstore

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Windows lets nobody else change a mapped file.
func TestDamageWhileOpenIsAnErrorAndFreesThePath(t *testing.T) {
	for name, damage := range map[string]func(path string, size int) error{
		"truncated": func(path string, _ int) error { return os.Truncate(path, 0) },
		"zeroed":    func(path string, size int) error { return os.WriteFile(path, make([]byte, size), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			path, file := writeFile(t, sample(150))
			store, _, err := Open(path, noLimit)
			require.NoError(t, err)
			require.NoError(t, damage(path, len(file)))
			changes := &Changes{Processes: sample(3).Processes}
			require.ErrorContains(t, store.Write(changes), "damaged while open")
			require.NoError(t, store.Close())

			store, _ = mustOpen(t, path)
			require.NoError(t, store.Write(changes))
			assert.Equal(t, &Contents{Processes: changes.Processes}, mustRead(t, path))
		})
	}
}

func TestADamagedFileBehindALinkIsReplacedWhereItLies(t *testing.T) {
	target, link := tempPath(t), tempPath(t)
	_, file := writeFile(t, sample(10))
	clear(file[:2*pageSize])
	require.NoError(t, os.WriteFile(target, file, 0o600))
	require.NoError(t, os.Symlink(target, link))
	_, contents := mustOpen(t, link)
	require.Error(t, contents.Damage)
	assert.FileExists(t, target+DamagedSuffix)
	assert.NoError(t, mustRead(t, link).Damage)
}
