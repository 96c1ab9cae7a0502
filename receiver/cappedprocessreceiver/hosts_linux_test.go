// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/portable"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/procfs"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// The tests named TestHost... are about what real hosts contain. These use real processes.

func TestTheHostTestsPassWithoutRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this whole run is without root")
	}
	runAsNobody(t, "^TestHost")
}

func TestHostOddNames(t *testing.T) {
	names := map[string]string{
		"(sd-pam)":           "(sd-pam)",
		"((sd-pam))":         "((sd-pam))",
		"a) (b":              "a) (b",
		") S 1 2 3":          ") S 1 2 3",
		"two\nlines":         "two\nlines",
		"bad\xff\xfe!":       "bad\ufffd!",
		"fourteen-bytes\xc3": "fourteen-bytes\ufffd", // cut inside a character
	}
	children := map[string]*child{}
	for name := range names {
		children[name] = shell(t, "sh\xff", "\xc3(")
		children[name].rename(name)
	}
	got := start(t, seatForAll+everything).next() // next checks that every string is valid UTF-8.
	for name, want := range names {
		r := got.pid(children[name].pid)
		assert.Equal(t, want, r.labels[nameKey])
		assert.Equal(t, strconv.Itoa(os.Getpid()), r.labels["process.parent_pid"])
	}
	assert.Positive(t, start(t, "{max_processes: 0, max_groups: 100000}").next().rollup("bad\ufffd!").values["bulkhead.process.count"])
}

func TestHostCutNamesAreCompletedBeforeTheyAreMatched(t *testing.T) {
	prefix := unique() + "-a-long-name-"
	fromExe := shell(t, prefix+"é-kept")
	shell(t, prefix+"dropped")
	link := filepath.Join(t.TempDir(), prefix+"link")
	require.NoError(t, os.Symlink("/bin/sh", link))
	cmd := exec.Command(link, "-c", evalLines)
	cmd.Args[0] += ": worker --password=x /a/b"
	fromArgv := launch(t, cmd)

	got := start(t, `{max_processes: 1, include: {names: ["^%s."], match_type: regexp}, exclude: {names: [%[1]sdropped]}, always: {names: [%[1]slink]}}`, prefix).next()
	assert.Equal(t, 2, got.processes())
	assert.Equal(t, prefix+"link", got.pid(fromArgv.pid).labels[nameKey])
	assert.Equal(t, 1.0, got.rollup(filepath.Base(fromExe.cmd.Path)).values["bulkhead.process.count"])
}

func TestHostAZombieKeepsItsSeries(t *testing.T) {
	name := unique() + "-a-long-name"
	seen, unseen := shell(t, name), shell(t, unique())
	unseen.signal(unix.SIGKILL, unix.WEXITED)
	h := start(t, everything).on(hostWithOnly(t, seen, unseen))
	before := h.next()
	assert.Equal(t, unique(), before.pid(unseen.pid).labels[nameKey])

	seen.signal(unix.SIGKILL, unix.WEXITED)
	for range census.Rotation {
		after := h.next().pid(seen.pid)
		require.Equal(t, before.pid(seen.pid).labels, after.labels)
		require.Zero(t, after.values["process.memory.usage"])
	}
	assert.Equal(t, h.counted("read_failures", "reason", "denied"), h.counted("read_failures"), "only the owner of a zombie's files changes")
}

// killer ends a child just before or just after the read of its stat.
type killer struct {
	source.Source
	before, after *child
}

func (k killer) Stat(pid int32, into *source.Stat) error {
	if int(pid) == k.before.pid {
		k.before.end()
	}
	if int(pid) == k.after.pid {
		defer k.after.end()
	}
	return k.Source.Stat(pid, into)
}

func TestHostAnExitDuringTheReadIsNoError(t *testing.T) {
	k := killer{before: shell(t, unique()), after: shell(t, unique())}
	k.Source = hostWithOnly(t, k.before, k.after)
	h := start(t, everything).on(k)
	got := h.next()
	assert.Empty(t, got.pid(k.before.pid).labels)
	assert.Equal(t, unique(), got.pid(k.after.pid).labels[nameKey])
	assert.Len(t, h.next().ended, 1)
	assert.Zero(t, h.counted("read_failures"))
	assert.Empty(t, h.warnings())
}

func TestHostKernelThreads(t *testing.T) {
	if name, _ := os.ReadFile("/proc/2/comm"); string(name) != "kthreadd\n" {
		t.Skip("this PID namespace has no kernel threads")
	}
	const only = `include: {names: ["^kworker/"], match_type: regexp}`
	got := start(t, "max_processes: 0\n"+only).next()
	assert.Len(t, got.live, 2)
	assert.Greater(t, got.rollup("kworker").values["bulkhead.process.count"], 1.0)

	h := start(t, seatForAll+everything+only)
	assert.Greater(t, len(h.next().live), 2)
	// The command line of some other process may be denied, or may block, as its name is completed.
	assert.Zero(t, h.counted("read_failures", "reason", "malformed"))
	assert.Zero(t, h.counted("read_failures", "reason", "other"))
}

func TestHostDeniedFieldsAreAbsent(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	private := startRole(t, "private", "private")
	h := start(t, seatForAll)
	h.next()
	r := h.next().pid(private.pid)
	assert.Equal(t, "private", r.labels["process.command"])
	assert.Positive(t, r.values["process.memory.usage"])
	assert.NotContains(t, r.labels, "process.executable.path")
	assert.NotContains(t, r.values, "process.disk.io/read")
	assert.Equal(t, 1, h.logs.FilterMessageSnippet("denied").Len())
	assert.Positive(t, h.counted("read_failures", "reason", "denied"))
}

func TestHostHidepidGetsOneWarning(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	for options, want := range map[string]int{"hidepid=2": 1, "hidepid=0": 0} {
		h := start(t, "root_path: %q", mountProc(t, options))
		h.next()
		assert.Equal(t, 1, h.next().processes())
		assert.Equal(t, want, h.logs.FilterMessageSnippet("hidepid").Len(), options)
	}
}

func TestHostAProcfsWithOnlyProcesses(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	r := start(t, "%sroot_path: %q", everything, mountProc(t, "subset=pid")).next().pid(1)
	assert.WithinDuration(t, time.Now(), r.start.AsTime(), time.Minute)
	assert.Positive(t, r.values["process.memory.utilization"])
}

func TestHostTheSkipIsOffOnTheProcfsOfAnotherNamespace(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	for range 5 {
		shell(t, "sleeper").signal(unix.SIGSTOP, unix.WSTOPPED)
	}
	for root, skips := range map[string]bool{"/": false, mountProc(t, ""): true} {
		h := start(t, "{max_processes: 0, root_path: %q}", root)
		for range 3 {
			assert.Greater(t, h.next().processes(), 5)
		}
		assert.Equal(t, skips, h.counted("skipped_reads") > 0, root)
		assert.Equal(t, skips, h.logs.FilterMessageSnippet("skip is off").Len() == 0, root)
	}
}

func TestHostTheSkipGivesTheSameCPUAndMemory(t *testing.T) {
	fs, err := procfs.Open("")
	require.NoError(t, err)
	require.True(t, fs.HasClocks())
	var children []*child
	for range 6 {
		c := shell(t, unique())
		c.signal(unix.SIGSTOP, unix.WSTOPPED)
		children = append(children, c)
	}
	const config = "{max_processes: 0, include: {names: [%s]}}"
	fast, plain := start(t, config, unique()), start(t, config, unique()).on(withoutClocks{fs})
	fast.next()
	plain.next()
	var got resource
	for _, c := range children {
		require.NoError(t, c.cmd.Process.Signal(unix.SIGCONT))
		c.burn()
		c.signal(unix.SIGSTOP, unix.WSTOPPED)
		got = fast.next().rollup(unique())
		require.Equal(t, plain.next().rollup(unique()).values, got.values)
	}
	assert.Positive(t, got.cpu())
	assert.Positive(t, fast.counted("skipped_reads"))
	assert.Zero(t, plain.counted("skipped_reads"))
}

func TestHostAUIDWithoutANameIsTheOwner(t *testing.T) {
	uid := uint32(os.Getuid())
	cmd := exec.Command("/bin/sh", "-c", evalLines)
	if uidMap, _ := os.ReadFile("/proc/self/uid_map"); uid == 0 && strings.Contains(string(uidMap), "4294967295") {
		uid = 1<<31 + 5
		cmd.SysProcAttr = asUser(t, uid)
		cmd.Dir = "/"
	}
	c := launch(t, cmd)
	root := tree(t.TempDir())
	require.NoError(t, os.Symlink("/proc", filepath.Join(string(root), "proc")))
	owner := func() string {
		return start(t, seatForAll+"root_path: %q", root).next().pid(c.pid).labels["process.owner"]
	}

	assert.Equal(t, fmt.Sprint(uid), owner(), "no passwd")
	root.write(t, "etc/passwd", "somebody:x:7:7::/:\n")
	assert.Equal(t, fmt.Sprint(uid), owner(), "not in passwd")
	root.write(t, "etc/passwd", fmt.Sprintf("somebody:x:%d:7::/:\n", uid))
	assert.Equal(t, "somebody", owner())
}

func TestHostAReusedPIDIsANewSeries(t *testing.T) {
	if !inNamespace(t) {
		return
	}
	root := mountProc(t, "")
	program := copyOf(t, "/bin/sh", "twin")
	startAt := func(pid int) *child {
		skipIfRefused(t, "a choice of the next PID", os.WriteFile(lastPIDFile(t, root), []byte(strconv.Itoa(pid-1)), 0))
		return launch(t, exec.Command(program, "-c", evalLines))
	}
	var (
		h      *harness
		before resource
		pid    = 500
	)
	// A new thread of this test can take the PID that was meant for the second twin. Another pair then tries.
	until(t, func() bool {
		first := startAt(pid + 100)
		pid = first.pid
		h = start(t, "root_path: %q", root)
		until(t, func() bool {
			first.burn()
			before = h.next().pid(pid)
			return before.cpu() >= 0.05
		})
		first.end()
		return startAt(pid).pid == pid
	})

	got := h.next()
	require.Len(t, got.ended, 1)
	assert.Equal(t, before.start, got.ended[0].start)
	assert.Equal(t, before.labels, got.pid(pid).labels)
	assert.Greater(t, got.pid(pid).start, before.start)
}

func TestHostNameAndCommandFollowExec(t *testing.T) {
	c := shell(t, "wrapper")
	server := copyOf(t, "/bin/sh", "server")
	h := start(t, seatForAll)
	before := h.next().pid(c.pid)
	for _, arg := range []string{"first", "again"} { // The second exec keeps the name.
		c.tell(fmt.Sprintf("exec %s -c '%s' %s", server, evalLines, arg))
		got := h.next()
		after := got.pid(c.pid)
		assert.Equal(t, before.labels, find(got.ended, "process.pid", c.pid).labels)
		assert.Equal(t, "server", after.labels[nameKey])
		assert.Equal(t, server, after.labels["process.executable.path"])
		assert.Equal(t, server+" -c "+evalLines+" "+arg, after.labels["process.command_line"])
		before = after
	}
}

func TestHostAnExecThatTheKernelHidesShowsInTheNextScrape(t *testing.T) {
	if !withoutRoot(t) {
		return
	}
	// The kernel guards a program that its user cannot read as it guards the processes of other users.
	server := copyOf(t, "/bin/sh", unique())
	require.NoError(t, os.Chmod(server, 0o111))
	c := launch(t, exec.Command(server, "-c", evalLines))
	h := start(t, "include: {names: [%s]}", unique())
	require.NotContains(t, h.next().pid(c.pid).labels, "process.executable.path")
	for _, arg := range []string{"one", "two", "three", "four"} {
		c.tell(fmt.Sprintf("exec %s -c '%s' %s", server, evalLines, arg))
		assert.Equal(t, server+" -c "+evalLines+" "+arg, h.next().pid(c.pid).labels["process.command_line"])
	}
}

func TestHostTheMemoryOfARollupIsThatOfStatm(t *testing.T) {
	program := copyOf(t, "/bin/sh", unique())
	var want float64
	for range 100 {
		c := launch(t, exec.Command(program, "-c", evalLines))
		c.signal(unix.SIGSTOP, unix.WSTOPPED)
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", c.pid))
		require.NoError(t, err)
		pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
		require.NoError(t, err)
		want += float64(pages * os.Getpagesize())
	}
	got := start(t, "{max_processes: 0, include: {names: [%s]}}", unique()).next().rollup(unique())
	t.Logf("%.1f%% of statm", 100*got.values["process.memory.usage"]/want)
	assert.InEpsilon(t, want, got.values["process.memory.usage"], 0.01)
}

func TestHostAChangedTitleIsFollowedAndRedacted(t *testing.T) {
	c := startRole(t, "titled", strings.Repeat("x", 60))
	h := start(t, seatForAll)
	require.Equal(t, strings.Repeat("x", 60), h.next().pid(c.pid).labels["process.command"])
	c.tell("db: worker --password=hunter2 idle")
	for range 3 {
		h.next()
	}
	labels := h.next().pid(c.pid).labels
	assert.Equal(t, "db: worker --password=*** idle", labels["process.command"])
	assert.Equal(t, labels["process.command"], labels["process.command_line"])
}

func TestHostAnUpgradeKeepsTheIdentity(t *testing.T) {
	name := unique() + "-a-long-name"
	c := shell(t, name)
	before := start(t, "include: {names: [%s]}", name).next().pid(c.pid)
	require.NoError(t, os.Remove(c.cmd.Path))
	after := start(t, "include: {names: [%s]}", name).next().pid(c.pid)
	assert.Equal(t, c.cmd.Path, after.labels["process.executable.path"])
	assert.Equal(t, before.labels, after.labels)
}

func TestHostAHugeCommandLineIsRedactedThenCutOnACharacter(t *testing.T) {
	// The kernel allows a quarter of the stack limit, which by default is just 2 MiB.
	var stack syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_STACK, &stack))
	skipIfRefused(t, "a stack of 16 MiB", syscall.Setrlimit(syscall.RLIMIT_STACK, &syscall.Rlimit{Cur: 16 << 20, Max: stack.Max}))
	defer func() { require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_STACK, &stack)) }()
	c := shell(t, unique(), append([]string{"--token=" + strings.Repeat("s", 2000)}, slices.Repeat([]string{strings.Repeat("é", 32<<10)}, 32)...)...)
	head := c.cmd.Path + " -c " + evalLines + " --token=*** "
	h := start(t, "{include: {names: [%s]}, command_line: {max_length: %d}}", unique(), len(head)+7)
	assert.Equal(t, head+"ééé", h.next().pid(c.pid).labels["process.command_line"])
	assert.Equal(t, int64(1), h.counted("truncated_command_lines"))

	args, cut, err := h.scanner.source.Arguments(int32(c.pid))
	require.NoError(t, err)
	assert.True(t, cut)
	assert.Len(t, strings.Join(args, " "), source.MaxArguments)
}

func TestHostSecretsAreMasked(t *testing.T) {
	line := func(x, last string) []string {
		return []string{"--password=" + x, "--token", x, "-Dapp.clientSecret=" + x, "API_KEY=" + x, "db://user:" + x + "@host", "--license=" + x, last}
	}
	run := func(args []string) int {
		cmd := exec.Command(copyOf(t, "/bin/sh", unique()), append([]string{"-c", evalLines}, args...)...)
		cmd.Args[0] = "app"
		return launch(t, cmd).pid
	}
	one, otherSecret, otherArgument := run(line("hunter2", "a")), run(line("swordfish", "a")), run(line("hunter2", "b"))
	got := start(t, "%sinclude: {names: [%s]}\ncommand_line: {redact: [license]}", everything, unique()).next()

	assert.Equal(t, "app -c "+evalLines+" "+strings.Join(line("***", "a"), " "), got.pid(one).labels["process.command_line"])
	const hash = "bulkhead.command_line.hash"
	assert.Equal(t, got.pid(one).labels[hash], got.pid(otherSecret).labels[hash])
	assert.NotEqual(t, got.pid(one).labels[hash], got.pid(otherArgument).labels[hash])
}

func TestHostPendingSignalsAreCounted(t *testing.T) {
	c := shell(t, unique())
	c.signal(unix.SIGSTOP, unix.WSTOPPED)
	require.NoError(t, c.cmd.Process.Signal(unix.SIGUSR1))
	require.NoError(t, c.cmd.Process.Signal(unix.SIGUSR2))
	assert.Equal(t, 2.0, start(t, "%sinclude: {names: [%s]}", everything, unique()).next().pid(c.pid).values["process.signals_pending"])
}

func TestHostGopsutilReadsTheSame(t *testing.T) {
	c := shell(t, unique()+"-a-long-name", "one", "", "two words")
	c.burn()
	c.signal(unix.SIGSTOP, unix.WSTOPPED)
	const config = "%sinclude: {names: [%s-a-long-name]}"
	ours := start(t, config, everything, unique()).next().pid(c.pid)
	oracle := start(t, config, everything, unique()).on(portable.System{}).next().pid(c.pid)

	require.Len(t, oracle.labels, 8)
	assert.Subset(t, ours.labels, oracle.labels)
	assert.WithinDuration(t, oracle.start.AsTime(), ours.start.AsTime(), time.Second) // In Docker, gopsutil rounds its own boot time.
	for _, key := range []string{"process.uptime", "process.paging.faults/minor", "process.paging.faults/major"} {
		delete(oracle.values, key) // The first moves, and only Linux has the others.
	}
	require.Len(t, oracle.values, 12)
	assert.Subset(t, ours.values, oracle.values)
}
