// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package packages

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func TestDebianGuestDocker(t *testing.T) {
	const (
		log     = "docker logs otelcol 2>&1"
		ringsDB = "/var/lib/docker/volumes/otelcol-state/_data/rings.db"
	)
	g := boot(t, checkout(t))
	table := rig.NewTable(t, "The image under Docker")
	awaitReady := func(times int) { g.await(fmt.Sprintf("test $(%s | grep -c '%s') = %d", log, readyLine, times)) }
	g.run("systemctl start docker")
	table.Note("Docker", g.run("docker info --format '{{.ServerVersion}}, cgroup v{{.CgroupVersion}} by {{.CgroupDriver}}, {{.SecurityOptions}}'"))
	standIn, err := os.ReadFile("testdata/stand-in-golang")
	require.NoError(t, err)
	g.run(string(standIn))
	g.run(documented(t, "docker build"))
	g.startServices()

	g.run(documented(t, "docker run -d"))
	awaitReady(1)
	checkEqual(table, "processes of the service named after its unit", g.query(`bulkhead_group_processes{service_name="ledger",host_name="guest"}`), "3")
	checkEqual(table, "reads denied", g.run(deniedReads), "0")
	assert.NotRegexp(t, `\t(warn|error)\t`, g.run(log))

	g.writeOutageConfig("config.yaml")
	g.run("docker cp config.yaml otelcol:/etc/otelcol/config.yaml; docker restart otelcol")
	awaitReady(2)
	checkEqual(table, "processes grouped by systemd.unit", g.query(`bulkhead_group_processes{systemd_unit="ledger.service"}`), "3")
	checkEqual(table, "OOM kills counted for a unit of the host", g.killAnotherUnit(), "1")

	rings := g.ledgerRings("bin/bulkhead", ringsDB)
	g.fillQueue(table)
	t.Log(g.await(log + " | grep '" + diedLine + ".*likely_oom.*otlp_http/down'"))
	awaitReady(3)
	checkEqual(table, "restarts by Docker", g.run("docker inspect --format '{{.RestartCount}}' otelcol"), "1")
	commands := g.checkReport(table, documented(t, "# Docker"))
	g.checkConfirms(table, commands["confirm"], "container oom")
	g.checkConfirms(table, commands["kernel_log"], "(otelcol-bulkhea)")
	check(table, "kill: rings kept, with their times", maps.EqualFunc(rings, g.ledgerRings("bin/bulkhead", ringsDB), time.Time.Equal))

	g.run("docker stop otelcol")
	check(table, "the report, while the collector is down", strings.Contains(g.run(documented(t, "# Docker")), "otlp_http/down"))

	g.run("docker rm otelcol; docker volume rm otelcol-state")
	unprivileged := regexp.MustCompile(`(?m)^ +--user .*\n`).ReplaceAllString(documented(t, "docker run -d"), "")
	// A new host name tells this container's series from those of the last.
	g.run("hostname plain; " + unprivileged)
	awaitReady(1)
	checkEqual(table, "without privileges: owner of the state", g.await("stat --format %u "+ringsDB), "10001")
	checkEqual(table, "without privileges: processes of the service", g.query(`bulkhead_group_processes{service_name="ledger",host_name="plain"}`), "3")
	g.checkReadsAreDenied(table)
}
