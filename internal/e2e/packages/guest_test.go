// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

// Package packages runs the deb, the rpm and the image in a Debian guest under QEMU, by the commands in docs/deploy.md.
// The guest has no network device, so all its addresses are its own loopback.
package packages

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// patience bounds each command and each wait. It is long because emulation is slow.
const patience = 10 * time.Minute

// guest is a running Debian system. It takes commands from testdata/debian/serve-commands, on a serial port.
type guest struct {
	t        *testing.T
	requests io.Writer
	answers  chan string
}

// boot starts a guest from a throwaway copy of its disk, with the content of the folders in the home of root.
func boot(t *testing.T, folders ...string) *guest {
	disk := filepath.Join(rig.Root(t), "_build", "debian")
	require.FileExists(t, filepath.Join(disk, "disk"), "run this with make drill-packages")
	work := t.TempDir()
	for _, folder := range folders {
		rig.Output(t, exec.Command("tar", "--append", "--file", filepath.Join(work, "files.tar"), "-C", folder, "."))
	}

	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-nic", "none", "-display", "none",
		"-m", "2048", "-smp", "1", "-no-reboot", "-kernel", "vmlinuz", "-initrd", "initrd",
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1", "-snapshot", "-drive", "file=disk,format=raw,if=virtio",
		"-drive", "file="+work+"/files.tar,format=raw,if=virtio", "-serial", "file:"+work+"/console", "-serial", "stdio")
	qemu.Dir = disk
	qemu.Stderr = os.Stderr
	// A test that times out runs no cleanup, and the guest never ends by itself.
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	requests, err := qemu.StdinPipe()
	require.NoError(t, err)
	answers, err := qemu.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, qemu.Start(), "install qemu-system-x86")
	t.Cleanup(func() {
		// The end of the test's context has killed it.
		_ = qemu.Wait()
		if t.Failed() {
			console, _ := os.ReadFile(filepath.Join(work, "console"))
			t.Logf("The guest's console:\n%s", console)
		}
	})

	g := &guest{t: t, requests: requests, answers: make(chan string, 1)}
	go func() {
		defer close(g.answers)
		lines := bufio.NewScanner(answers)
		lines.Buffer(nil, 16<<20)
		for lines.Scan() {
			g.answers <- lines.Text()
		}
	}()
	require.Equal(t, "ready", g.answer("the boot"))
	g.run("tar -xf /dev/vdb --no-same-owner")
	return g
}

func (g *guest) answer(to string) string {
	g.t.Helper()
	select {
	case line, ok := <-g.answers:
		require.True(g.t, ok, "the guest ended during %s", to)
		return line
	case <-time.After(patience):
		require.FailNow(g.t, "the guest does not answer", to)
		return ""
	}
}

// result is how a script ended. Its output has no white space at either end.
type result struct {
	ok             bool
	stdout, stderr string
}

// try runs a bash script as root. The script ends at its first failure.
func (g *guest) try(script string) result {
	g.t.Helper()
	_, err := fmt.Fprintln(g.requests, base64.StdEncoding.EncodeToString([]byte(script)))
	require.NoError(g.t, err)
	fields := strings.Split(g.answer(script), ",")
	require.Len(g.t, fields, 3)
	decode := func(field string) string {
		text, err := base64.StdEncoding.DecodeString(field)
		require.NoError(g.t, err)
		return strings.TrimSpace(string(text))
	}
	return result{ok: fields[0] == "0", stdout: decode(fields[1]), stderr: decode(fields[2])}
}

// run returns the standard output of a script that must succeed.
func (g *guest) run(script string) string {
	g.t.Helper()
	r := g.try(script)
	g.require(r, script)
	return r.stdout
}

// await repeats a script until it succeeds, and returns its standard output.
func (g *guest) await(script string) string {
	g.t.Helper()
	deadline := time.Now().Add(patience)
	r := g.try(script)
	for !r.ok && time.Now().Before(deadline) {
		time.Sleep(2 * time.Second)
		r = g.try(script)
	}
	g.require(r, script)
	return r.stdout
}

func (g *guest) require(r result, script string) {
	g.t.Helper()
	if !r.ok {
		g.t.Logf("The end of the guest's journal:\n%s", g.try("journalctl --lines 40").stdout)
		require.FailNow(g.t, "a script failed in the guest", "%s\n%s\n%s", script, r.stdout, r.stderr)
	}
}

func (g *guest) write(path, text string) {
	g.t.Helper()
	g.run(fmt.Sprintf("base64 -d >%s <<<%s", path, base64.StdEncoding.EncodeToString([]byte(text))))
}

// documented returns the one paragraph of the shell blocks in docs/deploy.md that has these words.
func documented(t *testing.T, words string) string {
	t.Helper()
	blocks := rig.CodeBlocks(t, filepath.Join(rig.Root(t), "docs", "deploy.md"), "sh")
	paragraphs := strings.Split(strings.Join(blocks, "\n"), "\n\n")
	paragraphs = slices.DeleteFunc(paragraphs, func(paragraph string) bool { return !strings.Contains(paragraph, words) })
	require.Len(t, paragraphs, 1, "commands with %q", words)
	return strings.TrimSpace(paragraphs[0])
}

// checkout returns a folder with what the documented commands use of a built checkout.
func checkout(t *testing.T) string {
	dir := t.TempDir()
	rig.Output(t, exec.Command("mkdir", filepath.Join(dir, "bin")))
	rig.Output(t, exec.Command("cp", rig.Binary(t, "otelcol-bulkhead"), rig.Binary(t, "bulkhead"), filepath.Join(dir, "bin")))
	rig.Output(t, exec.Command("cp", "-R", filepath.Join(rig.Root(t), "examples"), dir))
	return dir
}

// withPackages returns a folder with the packages of v0.2.0-rc.1, and those of v0.2.0 in its folder next.
// Both have the same binaries, and the later config has one more line.
func withPackages(t *testing.T) string {
	source := checkout(t)
	rig.Output(t, exec.Command("cp", "-R", filepath.Join(rig.Root(t), "packaging"), filepath.Join(rig.Root(t), "LICENSE"), source))
	build := func(version, folder string) {
		require.NoError(t, os.MkdirAll(folder, 0o755))
		output := filepath.Join(folder, "bulkhead_"+version+"_linux_amd64")
		rig.Output(t, exec.Command(filepath.Join(source, "packaging", "build.sh"), filepath.Join(source, "bin"), version, "amd64", output))
	}

	dir := t.TempDir()
	build("v0.2.0-rc.1", dir)
	rig.Output(t, exec.Command("sed", "-i", "1i # This line is new.", filepath.Join(source, "examples", "agent.yaml")))
	build("v0.2.0", filepath.Join(dir, "next"))
	return dir
}
