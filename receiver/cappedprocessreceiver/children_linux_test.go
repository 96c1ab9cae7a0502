// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const (
	// roleVariable makes the test binary play a process that a shell cannot.
	roleVariable = "CAPPEDPROCESS_TEST_ROLE"
	// obey is a script that answers when it is ready, and after each command that it is sent.
	obey = `echo; while read -r line; do eval "$line"; echo; done`
	// wide gives every process of this machine a seat.
	wide = "max_processes: 100000\n"
)

func init() {
	role := os.Getenv(roleVariable)
	if role == "" {
		return
	}
	if role == "private" && unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) != nil {
		os.Exit(1)
	}
	fmt.Println()
	// Each line is a new title. os.Args points at the memory that the kernel shows as cmdline.
	title := unsafe.Slice(unsafe.StringData(os.Args[0]), len(os.Args[0]))
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println() {
		clear(title)
		copy(title, lines.Text())
	}
	os.Exit(0)
}

// child is a real process. It ends with the test, or when its input closes.
type child struct {
	t   *testing.T
	cmd *exec.Cmd
	pid int
	in  io.Writer
	out *bufio.Reader
}

func launch(t *testing.T, cmd *exec.Cmd) *child {
	t.Helper()
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	c := &child{t: t, cmd: cmd, pid: cmd.Process.Pid, in: in, out: bufio.NewReader(out)}
	t.Cleanup(c.end)
	c.await()
	return c
}

// shell starts a copy of sh called name. args become part of its command line.
func shell(t *testing.T, name string, args ...string) *child {
	t.Helper()
	return launch(t, exec.Command(copyOf(t, "/bin/sh", name), append([]string{"-c", obey}, args...)...))
}

func actor(t *testing.T, role, title string) *child {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	return launch(t, &exec.Cmd{Path: self, Args: []string{title}, Env: []string{roleVariable + "=" + role}})
}

// tell sends a line, and waits until the child has acted on it.
func (c *child) tell(line string) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.in, line)
	require.NoError(c.t, err)
	c.await()
}

func (c *child) await() {
	c.t.Helper()
	_, err := c.out.ReadString('\n')
	require.NoError(c.t, err)
}

// rename sets the name that the kernel keeps, byte for byte.
func (c *child) rename(name string) {
	var escaped strings.Builder
	for _, b := range []byte(name) {
		fmt.Fprintf(&escaped, `\%03o`, b)
	}
	c.tell("printf '" + escaped.String() + "' >/proc/self/comm")
}

func (c *child) burn() { c.tell(`i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done`) }

// signal waits until the signal has had its effect: WSTOPPED or WEXITED. It does not reap.
func (c *child) signal(sig syscall.Signal, effect int) {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Signal(sig))
	until(c.t, func() bool {
		return unix.Waitid(unix.P_PID, c.pid, new(unix.Siginfo), effect|unix.WNOWAIT, nil) == nil
	})
}

func (c *child) end() {
	_ = c.cmd.Process.Kill() // It may have ended already.
	_ = c.cmd.Wait()
}

// openDir is a temporary folder that other users can enter.
func openDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

func copyOf(t *testing.T, program, name string) string {
	t.Helper()
	code, err := os.ReadFile(program)
	require.NoError(t, err)
	path := filepath.Join(openDir(t), name)
	require.NoError(t, os.WriteFile(path, code, 0o755))
	return path
}

func until(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting")
	}
}

// unique is a name that no other run of these tests on this machine has.
func unique() string { return "cp" + strconv.Itoa(os.Getpid()) }

// rerun runs tests in a new process. It skips if the system does not allow attr.
func rerun(t *testing.T, program, pattern string, attr *syscall.SysProcAttr) {
	t.Helper()
	cmd := exec.Command(program, "-test.run", pattern, "-test.v")
	cmd.SysProcAttr, cmd.Dir = attr, "/"
	if attr.Credential != nil {
		dir := openDir(t)
		require.NoError(t, os.Chmod(dir, 0o777))
		cmd.Env = []string{"TMPDIR=" + dir, "PATH=/usr/bin:/bin"}
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Skipf("the system does not allow it: %v", err)
	}
	require.NoError(t, err, "%s", out)
	if !strings.Contains(string(out), "--- PASS") {
		require.Contains(t, string(out), "--- SKIP")
		t.Skipf("%s", out)
	}
}

// inNamespace tells whether the test is in PID and mount namespaces of its own.
// If not, it runs the test again in some, and the caller must return.
func inNamespace(t *testing.T) bool {
	t.Helper()
	if os.Getpid() == 1 {
		return true
	}
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Unshareflags: unix.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	rerun(t, "/proc/self/exe", "^"+t.Name()+"$", attr)
	return false
}

// mountProc returns a root with a procfs of the test's own namespace.
func mountProc(t *testing.T, options string) string {
	t.Helper()
	root := t.TempDir()
	dir := filepath.Join(root, "proc")
	require.NoError(t, os.Mkdir(dir, 0o755))
	if err := unix.Mount("proc", dir, "proc", 0, options); err != nil {
		t.Skipf("the system does not allow a procfs with options %q: %v", options, err)
	}
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return root
}
