// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// inOwnProcess runs the test again in a child, where it can change what holds for a whole process.
func inOwnProcess(t *testing.T, test func(*testing.T, *replay)) {
	const variable = "RINGCLASSIFIER_TEST_CHILD"
	if os.Getenv(variable) != "" {
		const nobody = 65534
		if os.Getuid() == 0 {
			require.NoError(t, syscall.Setuid(nobody))
			t.Setenv("TMPDIR", "/tmp")
			t.Setenv("GOTMPDIR", "")
		}
		run(t, test)
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"=1")
	out, _ := cmd.CombinedOutput()
	require.Contains(t, string(out), "--- PASS: "+t.Name())
}

func TestAFullDisk(t *testing.T) {
	inOwnProcess(t, func(t *testing.T, r *replay) {
		all := classifiedHost(r)
		r.start()
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		// As on a full disk, writes inside the file succeed, and it cannot grow.
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(fileSize(r)), Max: limit.Max}))
		all = append(all, r.spawnMany(2000, "b", "more", 0, 1)...)
		requireOutage(r, "file too large", all)
		require.GreaterOrEqual(t, len(r.stored().Processes), 150, "what was flushed is lost")

		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		requireRecovery(r, all)
	})
}

func TestAFileThatAFullDiskCutShortAtItsCreationIsNotTakenForForeign(t *testing.T) {
	inOwnProcess(t, func(t *testing.T, r *replay) {
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 2 * uint64(os.Getpagesize()), Max: limit.Max}))
		r.start()
		all := r.spawnMany(10, "a", "worker", 0.1, 1)
		requireOutage(r, "file too large", all)

		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		requireRecovery(r, all)
	})
}

func TestADamagedFileStaysWhileAFullDiskHasNoRoomForItsReplacement(t *testing.T) {
	inOwnProcess(t, func(t *testing.T, r *replay) {
		classifiedHost(r)
		file, err := os.ReadFile(r.cfg.State.Path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(r.cfg.State.Path, bytes.ReplaceAll(file, []byte("worker-77"), []byte("worker-76")), 0o600))
		var limit syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4 * uint64(os.Getpagesize()), Max: limit.Max}))
		r.start()
		r.stop()

		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		r.start()
		require.Len(t, r.stored().Processes, 149)
	})
}

func TestAReadOnlyDirectory(t *testing.T) {
	inOwnProcess(t, func(t *testing.T, r *replay) {
		dir := filepath.Dir(r.cfg.State.Path)
		require.NoError(t, os.Chmod(dir, 0o500))
		r.start()
		all := r.spawnMany(10, "a", "worker", 0.1, 1)
		requireOutage(r, "permission denied", all)
		require.NoError(t, os.Chmod(dir, 0o700))
		requireRecovery(r, all)
	})
}

func TestAFIFOAsThePathDoesNotHang(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		require.NoError(t, syscall.Mkfifo(r.cfg.State.Path, 0o600))
		r.start()
		requireOutage(r, "not a regular file", r.spawnMany(1, "a", "worker", 0, 1))
	})
}
