// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/stretchr/testify/require"
)

// runner stands in for the test that the rig expects.
type runner struct {
	cleanups []func()
	failed   bool
}

func (*runner) Helper() {}

func (r *runner) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *runner) Failed() bool { return r.failed }

func (*runner) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (r *runner) Errorf(format string, args ...any) {
	r.failed = true
	r.Logf(format, args...)
}

func (r *runner) FailNow() {
	r.failed = true
	r.finish()
}

func (r *runner) TempDir() string {
	dir, err := os.MkdirTemp("", "bulkhead-demo-")
	require.NoError(r, err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// finish ends what the demo started, and the demo itself if it failed.
func (r *runner) finish() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	if r.failed {
		os.Exit(1)
	}
}
