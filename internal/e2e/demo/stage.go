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

// stage stands in for the test that the rig expects.
type stage struct {
	cleanups []func()
	failed   bool
}

func (*stage) Helper() {}

func (s *stage) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *stage) Failed() bool { return s.failed }

func (*stage) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (s *stage) Errorf(format string, args ...any) {
	s.failed = true
	s.Logf(format, args...)
}

func (s *stage) FailNow() {
	s.failed = true
	s.finish()
}

func (s *stage) TempDir() string {
	dir, err := os.MkdirTemp("", "bulkhead-demo-")
	require.NoError(s, err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// finish ends what the demo started, and the demo itself if it failed.
func (s *stage) finish() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
	if s.failed {
		os.Exit(1)
	}
}
