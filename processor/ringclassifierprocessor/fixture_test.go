// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fixtureHost sets up the config and the processes that testdata/format1.db was written with, an hour after the epoch.
func fixtureHost(r *replay) []*fake {
	r.cfg.Rules = []RuleConfig{rule("databases", 0, "postgres")}
	r.cfg.Rings.Ring2.Budget = 1
	r.step = time.Minute
	r.cfg.Experiment = &ExperimentConfig{Name: "fixture", Duration: day, Arms: []ArmConfig{{Name: "a", Weight: 1}, {Name: "b", Weight: 1}}}
	all := []*fake{
		r.spawn("a", "postgres", 0, 1), r.spawn("a", "leaky", 0, 0), r.spawn("a", "active", 0.1, 1), r.spawn("a", "active", 0.1, 1), r.spawn("b", "idle", 0, 1),
	}
	all[1].memory = func(age time.Duration) float64 { return 100 + 1024*age.Hours() }
	return all
}

// v0.1.0 wrote the fixture. Every later version must know its processes again, which also pins the hashes of identities and names.
func TestTheStateOfFormat1IsResumed(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		file, err := os.ReadFile(filepath.Join("testdata", "format1.db"))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(r.cfg.State.Path, file, 0o600))
		all := append(fixtureHost(r), r.spawn("b", "idle", 0, 1))
		r.now = epoch.Add(time.Hour)
		r.start()
		r.scrape(all...)

		assert.Empty(t, r.warnings())
		assert.Equal(t, []int{0, 1, 2, 3, 4, 4}, ringsOf(all), "by rule, by leak, by usage, spilled, by usage, by workload")
		assert.NotNil(t, all[1].growth)
		assert.EqualValues(t, 6, r.metric("experiment_processes"))
		assert.EqualValues(t, 61*5*3+3, r.metric("experiment_points_in"))
	})
}
