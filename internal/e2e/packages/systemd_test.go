// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package packages

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

const (
	unit        = "otelcol-bulkhead"
	configFile  = "/etc/otelcol-bulkhead/config.yaml"
	environment = "/etc/otelcol-bulkhead/environment"
	state       = "/var/lib/otelcol-bulkhead"

	enablingLink = "/etc/systemd/system/multi-user.target.wants/" + unit + ".service"

	readyLine = "Everything is ready"
	diedLine  = "An earlier run of the collector died"

	// keepEdits answers dpkg's question about an edited file that the package changes too.
	keepEdits = " --option Dpkg::Options::=--force-confold"
)

func (g *guest) property(name string) string {
	return g.run("systemctl show --value --property " + name + " " + unit)
}

// checkUnit compares whether the unit is enabled and whether it runs.
func (g *guest) checkUnit(table *rig.Table, what, want string) {
	checkEqual(table, what, g.property("UnitFileState")+", "+g.property("ActiveState"), want)
}

// runWithoutSystemd hides the running systemd from a command, as a chroot or the build of an image does.
func (g *guest) runWithoutSystemd(command string) {
	g.t.Helper()
	output := g.run("unshare --mount sh -ec 'mount -t tmpfs tmpfs /run; " + command + "' 2>&1")
	assert.NotContains(g.t, output, "not been booted with systemd")
	g.run("systemctl daemon-reload")
}

// unitLog is a command that prints what the unit's present process has logged.
const unitLog = "journalctl --output cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value --property InvocationID " + unit + ")"

// awaitReady waits until the unit's present process has started its pipelines so many times, and returns its PID.
func (g *guest) awaitReady(times int) string {
	g.t.Helper()
	g.await(fmt.Sprintf("test $(%s | grep -c '%s') = %d", unitLog, readyLine, times))
	return g.property("MainPID")
}

func (g *guest) exists(path string) bool { return g.try("test -e " + path + " -o -L " + path).ok }

func (g *guest) edits() string { return g.run("sha256sum " + configFile + " " + environment) }

// check adds a promise that holds or does not.
func check(table *rig.Table, what string, holds bool) {
	table.Check(what, fmt.Sprint(holds), "true", holds)
}

func checkEqual(table *rig.Table, what, measured, want string) {
	table.Check(what, measured, want, measured == want)
}

func TestDebianGuestDeb(t *testing.T) {
	g := boot(t, withPackages(t))
	table := rig.NewTable(t, "The deb under systemd")
	table.Note("guest", g.run(`echo "Debian $(cat /etc/debian_version), Linux $(uname -r), $(systemctl --version | sed -n 1p)"`))
	g.startServices()
	install := documented(t, "apt install") + keepEdits

	g.run(install)
	g.checkUnit(table, "install: the unit", "enabled, active")
	checkEqual(table, "install: mode of the environment file", g.run("stat --format '%a %U' "+environment), "600 root")
	g.awaitReady(1)
	g.run(documented(t, "systemctl restart"))
	pid := g.awaitReady(1)
	checkEqual(table, "processes of the service named after its unit", g.query(`bulkhead_group_processes{service_name="ledger",host_name="guest"}`), "3")
	checkEqual(table, "reads denied", g.run(deniedReads), "0")
	assert.NotRegexp(t, `\t(warn|error)\t`, g.run(unitLog))

	g.run("echo 'misspelt: {}' >>" + configFile)
	refused := !g.try("systemctl reload " + unit).ok
	check(table, "reload: a bad config is refused, and the process runs on", refused && g.awaitReady(1) == pid)
	g.writeOutageConfig(configFile)
	g.run("systemctl reload " + unit)
	check(table, "reload: the same process takes a good config", g.awaitReady(2) == pid)
	checkEqual(table, "processes grouped by systemd.unit", g.query(`bulkhead_group_processes{systemd_unit="ledger.service"}`), "3")
	checkEqual(table, "OOM kills counted for another unit", g.killAnotherUnit(), "1")

	rings := g.ledgerRings("bulkhead", state+"/rings.db")
	ringsKept := func() bool {
		return maps.EqualFunc(rings, g.ledgerRings("bulkhead", state+"/rings.db"), time.Time.Equal)
	}
	g.fillQueue(table)
	t.Log(g.await(unitLog + " | grep '" + diedLine + ".*likely_oom.*otlp_http/down'"))
	pid = g.awaitReady(1)
	checkEqual(table, "restarts by systemd", g.property("NRestarts"), "1")
	commands := g.checkReport(table, documented(t, "# systemd"))
	g.checkConfirms(table, commands["confirm"], "Failed with result 'oom-kill'")
	check(table, "kill: rings kept, with their times", ringsKept())

	edits := g.edits()
	g.run("cd next; " + install)
	checkEqual(table, "upgrade: version", g.run("dpkg-query --show --showformat '${Version}' "+unit), "0.2.0")
	check(table, "upgrade: restarts the unit", g.awaitReady(1) != pid)
	check(table, "upgrade: keeps edits and rings", g.edits() == edits && ringsKept())
	check(table, "upgrade: the new config is beside the edited one", g.exists(configFile+".dpkg-dist"))
	assert.NotContains(t, g.run(unitLog), diedLine)

	g.run("apt-get remove --yes " + unit)
	checkEqual(table, "remove: the unit", g.property("LoadState")+", "+g.property("ActiveState"), "not-found, inactive")
	check(table, "remove: keeps edits and state", g.edits() == edits && g.exists(state+"/rings.db") && !g.exists("/usr/bin/bulkhead"))
	g.run(install)
	g.awaitReady(1)
	check(table, "install again: runs, with the rings", ringsKept())

	g.run("systemctl disable --now " + unit + "; cd next; " + install)
	g.checkUnit(table, "upgrade of a disabled unit", "disabled, inactive")

	g.run("systemctl enable --now " + unit + "; apt-get purge --yes " + unit)
	checkEqual(table, "purge: files left", fmt.Sprintf("%q", g.run("find /etc /usr/bin /usr/lib/systemd /usr/share/doc /var/lib -name '*bulkhead*'")), `""`)

	g.runWithoutSystemd(install)
	g.checkUnit(table, "install without systemd", "enabled, inactive")
	g.run(`printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d; chmod +x /usr/sbin/policy-rc.d; cd next; ` + install)
	g.checkUnit(table, "upgrade where policy-rc.d forbids a start", "enabled, inactive")
	g.run("rm /usr/sbin/policy-rc.d")
	g.runWithoutSystemd("dpkg --purge " + unit)
	check(table, "purge without systemd: disables the unit", !g.exists(enablingLink))
}

// Debian's rpm runs the package's scripts as that of any other system would.
func TestDebianGuestRPM(t *testing.T) {
	g := boot(t, withPackages(t))
	table := rig.NewTable(t, "The rpm under systemd")
	// Systems that use rpm have such a preset, and Debian has none.
	g.run("mkdir /etc/systemd/system-preset; echo 'disable *' >/etc/systemd/system-preset/99-default.preset")
	// rpm's database knows nothing of what dpkg has installed, such as /bin/sh.
	install := documented(t, "rpm --upgrade") + " --nodeps"

	g.run(install)
	g.checkUnit(table, "install: the unit", "disabled, inactive")
	g.run(documented(t, "systemctl restart"))
	pid := g.awaitReady(1)

	g.writeOutageConfig(configFile)
	edits := g.edits()
	g.run("cd next; " + install)
	checkEqual(table, "upgrade: version", g.run("rpm --query --queryformat '%{VERSION}' "+unit), "0.2.0")
	check(table, "upgrade: restarts the unit, which stays enabled", g.awaitReady(1) != pid && g.property("UnitFileState") == "enabled")
	check(table, "upgrade: keeps edits", g.edits() == edits)
	check(table, "upgrade: the new config is beside the edited one", g.exists(configFile+".rpmnew"))
	checkEqual(table, "upgrade: runs in the state", g.outcomes(), "running clean")

	g.run("rpm --erase " + unit)
	checkEqual(table, "remove: the unit", g.property("LoadState")+", "+g.property("ActiveState"), "not-found, inactive")
	check(table, "remove: keeps edits and state", g.exists(configFile+".rpmsave") && g.exists(environment+".rpmsave") && g.exists(state+"/rings.db"))
	check(table, "remove: disables the unit", !g.exists(enablingLink))

	g.run("rm -r /etc/systemd/system-preset")
	g.runWithoutSystemd(install)
	g.checkUnit(table, "install without systemd, where presets enable", "enabled, inactive")
	g.runWithoutSystemd("rpm --erase " + unit)
	check(table, "remove without systemd: disables the unit", !g.exists(enablingLink))
}

// outcomes lists how the unit's runs ended, newest first.
func (g *guest) outcomes() string {
	return g.run("/usr/bin/bulkhead profiles report --json " + state + `/profiles | sed -En 's/.*"outcome": "(\w+)".*/\1/p' | xargs`)
}

func TestDebianGuestByHand(t *testing.T) {
	g := boot(t, withPackages(t), checkout(t))
	table := rig.NewTable(t, "The unit, installed by hand")
	g.startServices()
	g.run(documented(t, "sudo install bin/"))
	pid := g.awaitReady(1)
	checkEqual(table, "program", g.run("readlink /proc/"+pid+"/exe"), "/usr/local/bin/otelcol-bulkhead")
	checkEqual(table, "processes of the service named after its unit", g.query(`bulkhead_group_processes{service_name="ledger"}`), "3")
	g.run("systemctl reload " + unit)
	check(table, "reload: the same process", g.awaitReady(2) == pid)

	const dropIn = "/etc/systemd/system/" + unit + ".service.d"
	g.run("mkdir " + dropIn)
	g.write(dropIn+"/override.conf", "[Service]\nCapabilityBoundingSet=\nAmbientCapabilities=\nMemoryMax=512M\n")
	g.run("systemctl daemon-reload; systemctl restart " + unit)
	g.awaitReady(1)
	check(table, "a drop-in: its limit is found", strings.Contains(g.run(unitLog), `"limit_mib": 512, "limit_source": "cgroup"`))
	g.checkReadsAreDenied(table)

	edits := g.edits()
	g.run("systemctl disable --now " + unit + "; rm /etc/systemd/system/" + unit + ".service /usr/local/bin/{otelcol-,}bulkhead")
	g.run(documented(t, "apt install") + keepEdits)
	checkEqual(table, "then the deb: program", g.run("readlink /proc/"+g.awaitReady(1)+"/exe"), "/usr/bin/otelcol-bulkhead")
	checkEqual(table, "then the deb: runs in the state", g.outcomes(), "running clean clean")
	check(table, "then the deb: keeps edits", g.edits() == edits)
}
