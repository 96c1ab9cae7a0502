// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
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

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/procfs"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	// roleVariable turns the test binary into a child that does what a shell cannot: it sets its title, or hides its files.
	roleVariable = "CAPPEDPROCESS_TEST_ROLE"
	// evalLines is a script that runs each line of its input. It prints a newline when it is ready, and after each line.
	evalLines = `echo; while read -r line; do eval "$line"; echo; done`
	// seatForAll gives every process of this machine a seat.
	seatForAll = "max_processes: 100000\n"
	// nobody is the uid and the gid with which tests run without root.
	nobody = 65534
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
	return launch(t, exec.Command(copyOf(t, "/bin/sh", name), append([]string{"-c", evalLines}, args...)...))
}

func startRole(t *testing.T, role, title string) *child {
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

// signal sends a signal and waits for its effect, which is WSTOPPED or WEXITED. It does not reap the child.
func (c *child) signal(sig syscall.Signal, effect int) {
	c.t.Helper()
	require.NoError(c.t, c.cmd.Process.Signal(sig))
	until(c.t, func() bool {
		return unix.Waitid(unix.P_PID, c.pid, new(unix.Siginfo), effect|unix.WNOWAIT, nil) == nil
	})
	// A child tells its parent that it has stopped a moment before it leaves the CPU, so its times could still rise.
	// The kernel holds a read of this file until then. Where the read is denied, we do without it.
	_, _ = os.ReadFile(fmt.Sprintf("/proc/%d/syscall", c.pid))
}

func (c *child) end() {
	_ = c.cmd.Process.Kill() // It may have ended already.
	_ = c.cmd.Wait()
}

// onlyChildren is this machine's procfs with only some children in it. A test that counts failed
// reads needs it, because the read of any other process may be denied, or block on a busy machine.
type onlyChildren struct {
	source.Source
	pids []int32
}

func hostWithOnly(t *testing.T, children ...*child) source.Source {
	t.Helper()
	src, err := procfs.Open("")
	require.NoError(t, err)
	host := onlyChildren{Source: src}
	for _, c := range children {
		host.pids = append(host.pids, int32(c.pid))
	}
	return host
}

func (o onlyChildren) List(pids []int32) ([]int32, error) { return append(pids, o.pids...), nil }

func (onlyChildren) Births(pids []int32, _ int) ([]int32, bool) { return pids, false }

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

// skipIfRefused skips if the system forbids or lacks something that a test needs, as containers and older
// kernels do. Any other error fails the test. err must never come from the code under test.
func skipIfRefused(t *testing.T, what string, err error) {
	t.Helper()
	// The kernel gives ENOSPC for a namespace whose limit is 0, and EINVAL for an unknown mount option or a uid that is not mapped.
	for _, refusal := range []error{fs.ErrPermission, errors.ErrUnsupported, unix.ENOSPC, unix.EINVAL} {
		if errors.Is(err, refusal) {
			t.Skipf("this system does not allow %s: %v", what, err)
		}
	}
	require.NoError(t, err, what)
}

// asUser makes a child run as another user. It skips if root has no such right, as in a restricted container.
func asUser(t *testing.T, uid uint32) *syscall.SysProcAttr {
	t.Helper()
	attr := &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: nobody}}
	probe := exec.Command("/bin/sh", "-c", ":")
	probe.SysProcAttr = attr
	skipIfRefused(t, "a change of user", probe.Run())
	return attr
}

// rerun has cmd, which is this test binary, run the tests that match a pattern. what names the right that cmd needs.
// If any of those tests skips, the caller skips too, because a check for skips sees only the caller.
func rerun(t *testing.T, cmd *exec.Cmd, pattern, what string) {
	t.Helper()
	var out strings.Builder
	// A test binary has no timeout by default. With one, a test that hangs shows its stack and does not outlive the run.
	cmd.Args = append(cmd.Args, "-test.run", pattern, "-test.v", "-test.timeout", "5m")
	cmd.Dir = "/"
	cmd.Stdout = &out
	cmd.Stderr = &out
	skipIfRefused(t, what, cmd.Start())
	err := cmd.Wait()
	require.NoError(t, err, out.String())
	if strings.Contains(out.String(), "--- SKIP") {
		t.Skip(out.String())
	}
	require.Contains(t, out.String(), "--- PASS")
}

// runAsNobody runs the tests that match a pattern in a new process, without root.
func runAsNobody(t *testing.T, pattern string) {
	t.Helper()
	tmp := openDir(t)
	require.NoError(t, os.Chmod(tmp, 0o777))
	cmd := exec.Command(copyOf(t, "/proc/self/exe", "tests"))
	cmd.Env = []string{"TMPDIR=" + tmp, "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = asUser(t, nobody)
	rerun(t, cmd, pattern, "another user to run a program in the temporary folder")
}

// withoutRoot tells whether the test runs without root. If not, it runs the test again as nobody, and the caller must return.
func withoutRoot(t *testing.T) bool {
	t.Helper()
	if os.Geteuid() != 0 {
		return true
	}
	runAsNobody(t, "^"+t.Name()+"$")
	return false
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
	cmd := exec.Command("/proc/self/exe")
	cmd.SysProcAttr = attr
	rerun(t, cmd, "^"+t.Name()+"$", "new PID and mount namespaces")
	return false
}

// mountProc returns a root with a procfs of the test's own namespace.
func mountProc(t *testing.T, options string) string {
	t.Helper()
	root := t.TempDir()
	dir := filepath.Join(root, "proc")
	require.NoError(t, os.Mkdir(dir, 0o755))
	skipIfRefused(t, fmt.Sprintf("a mount of a procfs with the options %q", options), unix.Mount("proc", dir, "proc", 0, options))
	t.Cleanup(func() { require.NoError(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return root
}

// lastPIDFile returns the path of ns_last_pid below a root. It skips on a kernel that was built without that file.
func lastPIDFile(t *testing.T, root string) string {
	t.Helper()
	path := filepath.Join(root, "proc/sys/kernel/ns_last_pid")
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		t.Skip("this kernel has no ns_last_pid")
	}
	return path
}
