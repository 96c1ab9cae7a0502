// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

func TestAProcessThatIsIncludedLateHasItsGroupThoughItsCgroupFails(t *testing.T) {
	const name = "fifteen-bytes-x-and-more"
	f := newFixture(t, Policy{MaxGroups: 5, Include: is(name)})
	f.census.policy.GroupBy = []Label{Name, Unit}
	p := f.Spawn(2, 1, name[:15], 4096)
	p.NameCut = true
	p.Exe = "/bin/python3"
	p.Cgroup = "0::/system.slice/api.service"
	p.Fails["cmdline"] = source.ErrBlocked
	require.Equal(t, 2, f.scrape().Excluded)

	clear(p.Fails)
	p.Args = []string{name}
	p.Fails["cgroup"] = assert.AnError
	assert.Equal(t, SetOf(Name), rollupOf(f.scrape(), name).Resource.Has)

	clear(p.Fails)
	for range Rotation {
		f.scrape()
	}
	assert.Equal(t, "api.service", rollupOf(f.scrape(), name).Resource.Text[Unit])
}

func TestANameThatCompletesLaterShowsWithinARotation(t *testing.T) {
	const name = "fifteen-bytes-x-and-more"
	f := newFixture(t, Policy{Include: is(name)})
	for pid := int32(2); pid < 12; pid++ {
		p := f.Spawn(pid, 1, name[:15], 4096)
		p.NameCut = true
		p.Exe = "/bin/python3"
		p.Args = []string{"python3"}
	}
	require.Zero(t, f.scrape().InOther)
	for _, p := range f.Processes {
		p.Args = []string{name}
	}
	for range Rotation - 1 {
		f.scrape()
	}
	assert.Equal(t, 10, f.scrape().InOther)
}

func TestAFailedReadOfTheCgroupChangesNeitherGroupNorAlways(t *testing.T) {
	f := newFixture(t, Policy{MaxProcesses: 1, MaxGroups: 5, AlwaysUnits: is("listed.service")})
	f.census.policy.GroupBy = []Label{Name, Unit}
	listed, large := f.Spawn(2, 1, "listed", 4096), f.Spawn(3, 1, "large", 64<<20)
	listed.Cgroup, large.Cgroup = "0::/system.slice/listed.service", "0::/system.slice/large.service"
	f.scrape()

	listed.Fails["cgroup"], large.Fails["cgroup"] = assert.AnError, assert.AnError
	f.Exec(listed, "listed")
	f.Exec(large, "renamed")
	for range Rotation {
		r := f.scrape()
		require.Equal(t, []int32{2}, seated(r))
		require.Equal(t, "large.service", rollupOf(r, "renamed").Resource.Text[Unit])
	}
}

func TestWhereAnExecIsHiddenTheCommandLineFollowsAPageFault(t *testing.T) {
	f := newFixture(t, Policy{MaxProcesses: 1})
	p := f.Spawn(2, 1, "fifteen-bytes-x", 64<<20)
	p.Image = 0
	p.NameCut = true
	p.Fails["exe"] = assert.AnError
	f.scrape()
	for i := range Rotation {
		f.Run(p, 0, 0)
		p.Counters.MinorFaults++
		p.Args = []string{"fifteen-bytes-x" + strings.Repeat("y", i), "--flag"}
		labels := f.scrape().Rows[0].Resource.Text
		require.Equal(t, strings.Join(p.Args, " "), labels[CommandLine])
		require.Equal(t, p.Args[0], labels[Name])
	}
}

func TestWhereAnExecIsHiddenATitleStillEndsASeriesOnlyOnceInFourScrapes(t *testing.T) {
	f := newFixture(t, Policy{MaxProcesses: 1})
	p := f.Spawn(2, 1, "postgres", 64<<20)
	p.Image = 0
	p.Args = []string{"postgres: idle"}
	f.scrape()
	ended := 0
	for i := range Rotation {
		f.Run(p, 0, 0)
		p.Counters.MinorFaults++
		p.Args = []string{"postgres: query " + strings.Repeat("y", i)}
		ended += len(f.scrape().Ended)
	}
	assert.Equal(t, Rotation/titleRotation, ended)
}

func TestAnOwnerThatBlockedIsReadAgainInTheNextScrape(t *testing.T) {
	f := newFixture(t, Policy{MaxProcesses: 1, MaxGroups: 1})
	f.census.policy.GroupBy = []Label{Owner}
	f.Spawn(2, 1, "seated", 64<<20)
	for _, p := range f.Processes {
		p.Fails["status"] = source.ErrBlocked
	}
	require.Empty(t, f.scrape().Rows[0].Resource.Text[Owner])
	for _, p := range f.Processes {
		clear(p.Fails)
	}
	rows := f.scrape().Rows
	assert.Equal(t, "root", rows[0].Resource.Text[Owner], "the seat")
	assert.Equal(t, "root", rows[1].Resource.Text[Owner], "the rollup")
}
