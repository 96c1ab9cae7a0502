// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"golang.org/x/sys/unix"
)

// These tests use a made-up procfs, for what a test cannot do to a real host.

const (
	userFlags   = 0x400000
	kernelFlags = 0x200000
)

// tree is a made-up root.
type tree string

func newTree(t *testing.T) tree {
	root := tree(t.TempDir())
	root.boot(t, 1_700_000_000)
	return root
}

func (r tree) boot(t *testing.T, seconds int) {
	r.write(t, "proc/stat", fmt.Sprintf("cpu  1 2 3\ncpu0 1 2 3\nbtime %d\n", seconds))
}

func (r tree) write(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join(string(r), name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func (r tree) process(t *testing.T, pid int, name string, flags, userTicks int) {
	t.Helper()
	for file, text := range map[string]string{
		"stat":    fmt.Sprintf("%d (%s) S 1 0 0 0 -1 %d 0 0 0 0 %d 0 0 0 20 0 1 0 500 8192 1 0\n", pid, name, flags, userTicks),
		"statm":   "2 1 0 0 0 0 0\n",
		"status":  "Uid:\t7\t7\t7\t7\n",
		"cmdline": name + "\x00",
	} {
		r.write(t, fmt.Sprintf("proc/%d/%s", pid, file), text)
	}
}

func TestHostAClockStepKeepsTheSeries(t *testing.T) {
	root := newTree(t)
	root.process(t, 5, "api", userFlags, 100)
	h := start(t, "%sroot_path: %q", everything, root)
	before := h.next().pid(5)
	assert.Equal(t, int64(1_700_000_005), before.start.AsTime().Unix())
	for i, boot := range []int{1_700_003_600, 1_600_000_000, 4_000_000_000} {
		root.boot(t, boot)
		root.process(t, 5, "api", userFlags, 200+100*i)
		got := h.next()
		assert.Empty(t, got.ended)
		assert.Equal(t, before.start, got.pid(5).start)
		assert.Equal(t, float64(2+i), got.pid(5).cpu())
		assert.Positive(t, got.pid(5).values["process.cpu.utilization/user"])
		assert.GreaterOrEqual(t, got.pid(5).values["process.uptime"], 0.0)
	}
}

func TestHostAKworkerKeepsItsSeriesFromJobToJob(t *testing.T) {
	root := newTree(t)
	root.process(t, 5, "kworker/3:1-events", kernelFlags, 900)
	root.process(t, 6, "kworker/u8:0+flush-8:0", kernelFlags, 0)
	root.process(t, 7, "kworker/R-rcu_gp", kernelFlags, 0)
	h := start(t, "{max_processes: 1, root_path: %q}", root)
	h.next()
	root.process(t, 5, "kworker/3:1+mm_percpu_wq", kernelFlags, 1000)
	got := h.next()
	assert.Empty(t, got.ended)
	assert.Equal(t, "kworker/3:1", got.pid(5).labels[nameKey])
	assert.Equal(t, 2.0, got.rollup("kworker").values["bulkhead.process.count"])
}

func TestHostABadStatIsSkippedAndCounted(t *testing.T) {
	root := newTree(t)
	root.process(t, 5, "good", userFlags, 0)
	for i, text := range []string{"", "6 (short) S 1 0 0\n", "\x00\xff)(", "8 (words) S" + strings.Repeat(" x", 50) + "\n"} {
		root.write(t, fmt.Sprintf("proc/%d/stat", 6+i), text)
	}
	h := start(t, "root_path: %q", root)
	h.next()
	assert.Equal(t, 1, h.next().processes())
	assert.Equal(t, int64(8), h.counted("read_failures", "reason", "malformed"))
	assert.Equal(t, int64(4), h.counted("processes", "placement", "unread"))
	assert.Len(t, h.warnings(), 1)
}

func TestHostBlockedCommandLinesDoNotPileUp(t *testing.T) {
	const blocked, mostStuck = 10, 8
	root := newTree(t)
	fifo := func(pid int) string { return fmt.Sprintf("%s/proc/%d/cmdline", root, pid) }
	// With a writer that writes nothing, each stuck read holds a descriptor that can be counted.
	var writers []*os.File
	root.process(t, 1, "good", userFlags, 0)
	for pid := 2; pid < 2+blocked; pid++ {
		root.process(t, pid, "fifteen-bytes-x", userFlags, 0)
		require.NoError(t, os.Remove(fifo(pid)))
		require.NoError(t, unix.Mkfifo(fifo(pid), 0o600))
		writer, err := os.OpenFile(fifo(pid), os.O_RDWR, 0)
		require.NoError(t, err)
		defer writer.Close()
		writers = append(writers, writer)
	}
	stuck := func() (n int) {
		links, err := filepath.Glob("/proc/self/fd/*")
		require.NoError(t, err)
		for _, link := range links {
			if target, _ := os.Readlink(link); strings.Contains(target, "/cmdline") {
				n++
			}
		}
		return n - len(writers)
	}

	var h *harness
	for range 2 { // A reload does not add to them either.
		h = start(t, "root_path: %q", root)
		for range 3 {
			got := h.next()
			assert.Equal(t, 1+blocked, got.processes())
			assert.Equal(t, "fifteen-bytes-x", got.pid(2).labels[nameKey])
			assert.NotContains(t, got.pid(2).labels, "process.command_line")
			assert.Equal(t, mostStuck, stuck())
		}
		assert.Positive(t, h.counted("read_failures", "reason", "blocked"))
		assert.Len(t, h.warnings(), 1)
	}

	for i, writer := range writers {
		require.NoError(t, os.Remove(fifo(2+i)))
		require.NoError(t, os.WriteFile(fifo(2+i), []byte("fifteen-bytes-xyz\x00"), 0o644))
		require.NoError(t, writer.Close())
	}
	writers = nil
	until(t, func() bool {
		labels := h.next().pid(2).labels
		return stuck() == 0 && labels["process.command_line"] == "fifteen-bytes-xyz" && labels[nameKey] == "fifteen-bytes-xyz"
	})
}

func TestHostARootWithoutAProcfsIsNamedOnceAndRetried(t *testing.T) {
	for _, dir := range []string{"", "proc"} {
		root := tree(t.TempDir())
		require.NoError(t, os.MkdirAll(filepath.Join(string(root), dir), 0o755))
		h := start(t, "root_path: %q", root)
		_, err := h.ScrapeMetrics(t.Context())
		require.ErrorContains(t, err, fmt.Sprintf("'root_path': no procfs at %q", root+"/proc"))
		assert.Empty(t, h.next().live)
		assert.Equal(t, int64(2), h.counted("scrape_failures"))

		root.boot(t, 1_700_000_000)
		root.process(t, 5, "api", userFlags, 0)
		assert.Equal(t, 1, h.next().processes())
		assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, h.statuses)
	}
}

func TestHostPasswdIsFollowedInsideTheRoot(t *testing.T) {
	fd, err := unix.Openat2(unix.AT_FDCWD, "/", &unix.OpenHow{})
	skipIfRefused(t, "openat2, which came with Linux 5.6", err)
	require.NoError(t, unix.Close(fd))
	root := newTree(t)
	root.process(t, 5, "api", userFlags, 0)
	root.write(t, "etc/static/passwd", "first:x:7:7::/:\n")
	require.NoError(t, os.Symlink("/etc/static/passwd", string(root)+"/etc/passwd"))
	h := start(t, "root_path: %q", root)
	require.Equal(t, "first", h.next().pid(5).labels["process.owner"])
	root.write(t, "etc/static/passwd", "renamed:x:7:7::/:\n")
	until(t, func() bool { return h.next().pid(5).labels["process.owner"] == "renamed" })
}
