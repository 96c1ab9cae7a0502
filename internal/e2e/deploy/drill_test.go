// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// TestDrillDeployAlerts needs promtool, from Debian's prometheus package.
func TestDrillDeployAlerts(t *testing.T) {
	dir := filepath.Join(rig.Root(t), "examples", "prometheus")
	for _, name := range []string{"alerts", "service-alerts"} {
		t.Log(rig.Output(t, exec.Command("promtool", "check", "rules", "--lint-fatal", filepath.Join(dir, name+".yaml"))))
		t.Log(rig.Output(t, exec.Command("promtool", "test", "rules", filepath.Join(dir, name+"_test.yaml"))))

		firing := rig.Captures(`- alertname: (\w+)\n.*\n +exp_alerts:`, rig.Example(t, "prometheus/"+name+"_test.yaml"))
		for _, q := range rig.AlertQueries(t, name+".yaml") {
			assert.Contains(t, firing, q.Owner, "no test sees this alert fire")
		}
	}
}

// TestDrillDeployUnit needs systemd-analyze, from Debian's systemd package. It starts nothing.
func TestDrillDeployUnit(t *testing.T) {
	// The programs that a unit names must exist.
	unit := strings.ReplaceAll(rig.Example(t, unitFile), "/usr/local/bin/otelcol-bulkhead", rig.Binary(t, "otelcol-bulkhead"))
	// A misspelt key is only a warning, so the output counts and not just the status.
	complaints := func(unit string) []string {
		name := filepath.Base(unitFile)
		out, err := exec.Command("systemd-analyze", "verify", "--recursive-errors=no", rig.WriteFile(t, name, unit)).CombinedOutput()
		found := rig.Captures(`(?m)^(.*`+name+`.*)$`, string(out))
		if len(found) == 0 {
			require.NoError(t, err, "%s", out)
		}
		return found
	}
	assert.Empty(t, complaints(unit))
	assert.NotEmpty(t, complaints(strings.Replace(unit, "StateDirectory=", "StateFolder=", 1)))
}
