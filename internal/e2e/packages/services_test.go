// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package packages

import (
	"fmt"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// startServices starts the backend, and a unit of three processes that only its unit can name.
func (g *guest) startServices() {
	g.run(`systemctl start prometheus
		systemd-run --unit ledger --uid nobody sh -c 'sleep 1d & sleep 1d & exec sleep 1d'`)
	g.await("curl -fsS localhost:9090/-/ready")
}

// query waits until Prometheus has one series for promQL, and returns its value.
func (g *guest) query(promQL string) string {
	g.t.Helper()
	return g.await(fmt.Sprintf(`curl -fsS localhost:9090/api/v1/query --data-urlencode 'query=%s' |
		sed -En 's/.*"value":\[[0-9.]+,"([^"]+)".*/\1/p' | grep .`, promQL))
}

// deniedReads is a command that prints how many reads of /proc the collector was refused.
const deniedReads = `curl -fsS localhost:8888/metrics | awk '/^otelcol_cappedprocess_read_failures.*denied/ {sum += $2} END {print sum + 0}'`

// checkReadsAreDenied is for a collector without privileges. It also shows that deniedReads can be more than 0.
func (g *guest) checkReadsAreDenied(table *rig.Table) {
	table.Note("without privileges: reads denied", g.await(deniedReads+" | grep -vx 0"))
}

// killAnotherUnit has the kernel kill the one process of a unit, and returns the count of kills that Prometheus gets for that unit.
func (g *guest) killAnotherUnit() string {
	const kills = `bulkhead_group_oom_kills_total{systemd_unit="hog.service"}`
	g.run(`mkfifo /run/hog; systemd-run --unit hog --property MemoryMax=32M tail /run/hog`)
	assert.Equal(g.t, "0", g.query(kills))
	// tail keeps the whole of a line, and dies before this one ends.
	assert.False(g.t, g.try("head -c 64M /dev/zero >/run/hog").ok)
	return g.query(kills + " > 0")
}
