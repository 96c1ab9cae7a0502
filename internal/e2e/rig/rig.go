// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package rig drives the built binaries from outside, as an operator would.
// All that it starts listens on loopback, and ends with the test.
package rig

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
)

// TB is the part of testing.TB that the rig uses, so that the demo can use the rig too.
type TB interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	TempDir() string
}

// Patience bounds each wait. It is long because a loaded machine is no failure.
const Patience = 90 * time.Second

// Root returns the top of the checkout.
func Root(tb TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	require.NoError(tb, err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "versions.yaml")); err == nil {
			return dir
		}
		require.NotEqual(tb, dir, filepath.Dir(dir), "run this from inside the checkout")
		dir = filepath.Dir(dir)
	}
}

var built sync.Map

// Binary has make bring bin/name up to date, and returns its path.
// If BULKHEAD_BIN names a folder, the binaries there are used as they are.
func Binary(tb TB, name string) string {
	tb.Helper()
	if dir := os.Getenv("BULKHEAD_BIN"); dir != "" {
		return filepath.Join(dir, name)
	}
	if _, ok := built.Load(name); !ok {
		Output(tb, exec.Command("make", "-C", Root(tb), "bin/"+name))
		built.Store(name, true)
	}
	return filepath.Join(Root(tb), "bin", name)
}

// EnvForMake returns our environment for a make in another checkout, without the variables of the make that runs us.
func EnvForMake() []string {
	return slices.DeleteFunc(os.Environ(), regexp.MustCompile(`^(MAKE|MFLAGS|BUILDER_CONFIG)`).MatchString)
}

// Output runs cmd, which must succeed, and returns its standard output.
func Output(tb TB, cmd *exec.Cmd) string {
	tb.Helper()
	var stderr syncBuffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(tb, err, "%s\n%s%s", cmd, out, stderr.String())
	return string(out)
}

// WriteFile writes text to name in a new temporary folder, and returns the path.
func WriteFile(tb TB, name, text string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	require.NoError(tb, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// Until polls until done holds, and fails the test after Patience.
func Until(tb TB, what string, done func() bool) {
	tb.Helper()
	deadline := time.Now().Add(Patience)
	for !done() {
		require.True(tb, time.Now().Before(deadline), "gave up waiting for %s", what)
		time.Sleep(25 * time.Millisecond)
	}
}

var ports struct {
	sync.Mutex
	taken int
}

// Endpoint returns a free "127.0.0.1:port" that it has not returned before.
// The ports lie below the kernel's ephemeral range, so that no outgoing
// connection takes one before the collector binds it.
func Endpoint(tb TB) string {
	tb.Helper()
	const first, count, perProcess = 10000, 20000, 200
	ports.Lock()
	defer ports.Unlock()
	for range count {
		ports.taken++
		endpoint := fmt.Sprintf("127.0.0.1:%d", first+(os.Getpid()*perProcess+ports.taken)%count)
		if l, err := net.Listen("tcp", endpoint); err == nil {
			require.NoError(tb, l.Close())
			return endpoint
		}
	}
	require.Fail(tb, "no free port on loopback")
	return ""
}
