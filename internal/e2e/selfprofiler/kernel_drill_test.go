// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package selfprofiler

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
)

const guestLimit = 192 * mib

// guestKernel unpacks Debian's cloud kernel, which has NVMe and cgroup v2 built
// in, once. BULKHEAD_KERNEL names another.
func guestKernel(t *testing.T) string {
	if path := os.Getenv("BULKHEAD_KERNEL"); path != "" {
		return path
	}
	dir := filepath.Join(rig.Root(t), "_build", "kernel")
	kernel := filepath.Join(dir, "vmlinuz")
	if _, err := os.Stat(kernel); err == nil {
		return kernel
	}
	depends := rig.Output(t, exec.Command("apt-cache", "depends", "linux-image-cloud-amd64"))
	name := regexp.MustCompile(`Depends: (linux-image-\S+)`).FindStringSubmatch(depends)
	require.NotNil(t, name, "run apt-get update, or set BULKHEAD_KERNEL")
	require.NoError(t, os.MkdirAll(dir, 0o755))
	shell(t, t.TempDir(), `apt-get download "$1" && dpkg-deb -x ./*.deb . && cp boot/vmlinuz-* "$2.new" && mv "$2.new" "$2"`, name[1], kernel)
	return kernel
}

func shell(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir = dir
	rig.Output(t, cmd)
}

// runGuest boots testdata/guest/init, and returns a copy of the guest's /out.
func runGuest(t *testing.T) string {
	for _, program := range []string{"qemu-system-x86_64", "busybox", "cpio"} {
		_, err := exec.LookPath(program)
		require.NoError(t, err, "install qemu-system-x86, busybox-static and cpio")
	}
	guest, err := filepath.Abs("testdata/guest")
	require.NoError(t, err)
	work := t.TempDir()
	shell(t, work, `mkdir -p root/bin && cp "$1"/* root && chmod +x root/init && cp "$(command -v busybox)" root/bin && cp "$2" root/bin/otelcol &&
		(cd root && find . | cpio -o -H newc) >initramfs && truncate -s 64M disk`, guest, rig.Binary(t, "otelcol-leak"))

	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Minute)
	defer cancel()
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg", "-nic", "none", "-m", "1024", "-smp", "2",
		"-nographic", "-no-reboot", "-kernel", guestKernel(t), "-initrd", "initramfs", "-append", "console=ttyS0 quiet panic=-1",
		"-drive", "file=disk,format=raw,if=none,id=out", "-device", "nvme,drive=out,serial=out")
	qemu.Dir = work
	console := rig.Output(t, qemu)
	require.Contains(t, console, "guest finished", console)
	shell(t, work, "tar -xf disk")
	return filepath.Join(work, "out")
}

func TestKernelOOMKill(t *testing.T) {
	out := runGuest(t)
	text := func(name string) string {
		data, err := os.ReadFile(filepath.Join(out, name))
		require.NoError(t, err)
		return string(data)
	}
	table := rig.NewTable(t, "A kernel OOM kill, cgroup v2, limit on the parent")
	kills := strings.Count(text("dmesg"), "Memory cgroup out of memory: Killed process")
	table.Check("kills in the kernel's log", fmt.Sprint(kills), "2", kills == 2)

	for _, c := range []struct {
		cgroup string
		want   profilestore.Outcome
	}{{"surviving", profilestore.OOMKilled}, {"remade", profilestore.LikelyOOM}} {
		dir := filepath.Join(out, c.cgroup)
		runs := runsIn(t, dir)
		require.Len(t, runs, 2, text(c.cgroup+".log"))
		dead := runs[1]
		requireWhole(t, openStore(t, dir), dead)
		limit := profilestore.Limit{Bytes: guestLimit, Source: profilestore.LimitCgroup, Path: "/sys/fs/cgroup/" + c.cgroup + "/memory.max"}
		table.Check(c.cgroup+": limit found", fmt.Sprintf("%d MiB in %s", dead.Limit.Bytes/mib, dead.Limit.Path), "the parent's", dead.Limit == limit)
		table.Check(c.cgroup+": outcome", string(dead.Outcome), string(c.want), dead.Outcome == c.want)
		logged := regexp.MustCompile(diedLine + `.*"outcome": "` + string(c.want) + `".*"suspects": "leak extension`).MatchString(text(c.cgroup + ".log"))
		table.Check(c.cgroup+": the next start logs it", fmt.Sprint(logged), "true", logged)
		suspects := report.Analyze(openStore(t, dir), dead, report.Location{Directory: dir}).Suspects
		require.NotEmpty(t, suspects)
		table.Check(c.cgroup+": first suspect", fmt.Sprintf("%s, %d MiB", suspects[0].Title, suspects[0].GrowthBytes/mib),
			"the leak, over half the limit", suspects[0].Component == "leakextension" && suspects[0].GrowthBytes > guestLimit/2)
	}

	log := text("full.log")
	recovered := strings.Count(log, cannotWriteLine) == 1 && strings.Contains(log, "no space left on device") && strings.Contains(log, recoveredLine)
	table.Check("a full file system: one warning, then recovery", fmt.Sprint(recovered), "true", recovered)
	for _, warning := range []string{"is on tmpfs", "The volume is smaller"} {
		count := strings.Count(log, warning)
		table.Check(fmt.Sprintf("warnings with %q", warning), fmt.Sprint(count), "1", count == 1)
	}
	full := filepath.Join(out, "full")
	requireWhole(t, openStore(t, full), onlyRun(t, full))
}
