// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// A sidecar in the same group can read the store.
const (
	dirMode  = 0o750
	fileMode = 0o640
	// privateMode is for the fingerprints.
	privateMode = 0o600
)

// makeDir leaves the mode of an existing directory alone.
func makeDir(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return err
	}
	// Undo a strict umask, but keep the setgid bit that a pod's fsGroup sets.
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm() != dirMode {
		_ = os.Chmod(dir, dirMode|info.Mode()&fs.ModeSetgid)
	}
	return nil
}

// openIn gives the file its mode whatever the umask.
func openIn(root *os.Root, name string, flag int, mode fs.FileMode) (*os.File, error) {
	f, err := root.OpenFile(name, flag, mode)
	if err == nil {
		_ = f.Chmod(mode) // Some volumes have no modes.
	}
	return f, err
}

// publishIn makes a file appear whole, or not at all.
func publishIn(root *os.Root, id, name string, write func(*os.File) error) error {
	temp := filepath.Join(id, fmt.Sprintf("%s%016x", tempPrefix, rand.Uint64()))
	mode := fs.FileMode(fileMode)
	if name == fingerprintsFile {
		mode = privateMode
	}
	f, err := openIn(root, temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	err = errors.Join(write(f), f.Close())
	if err == nil {
		err = root.Rename(temp, filepath.Join(id, name))
	}
	if err != nil {
		_ = root.Remove(temp)
	}
	return err
}
