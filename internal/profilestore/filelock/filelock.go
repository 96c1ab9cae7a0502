// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package filelock takes advisory locks on open files. Closing the file releases
// its lock, and so does the end of the process, however it ends.
//
// The locks are part of the stored formats, since collectors of different releases
// share a directory: flock on Unix, and LockFileEx on the first byte on Windows.
// Libraries for this open the file by its path, and the store must open it through an os.Root.
package filelock

import "os"

type mode int

const (
	exclusiveWait mode = iota
	exclusiveTry
	sharedTry
)

// Lock takes the exclusive lock, and waits for as long as another holds any lock on the file.
func Lock(f *os.File) error {
	_, err := lock(f, exclusiveWait)
	return err
}

// TryLock takes the exclusive lock if it is free, and reports whether it did.
func TryLock(f *os.File) (bool, error) {
	return lock(f, exclusiveTry)
}

// HeldByOther reports whether another open file holds the exclusive lock. It finds
// that out by taking a shared lock, so the caller should close f at once.
func HeldByOther(f *os.File) (bool, error) {
	taken, err := lock(f, sharedTry)
	return !taken && err == nil, err
}
