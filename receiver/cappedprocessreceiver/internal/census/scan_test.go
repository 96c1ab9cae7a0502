// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/sourcetest"
)

func TestThePastOfAProcessThatComesIntoViewIsNoIncrease(t *testing.T) {
	unlist := func(f *fixture, p *sourcetest.Process) { delete(f.Processes, p.PID) }
	deny := func(_ *fixture, p *sourcetest.Process) { p.Fails["stat"] = fs.ErrPermission }
	for name, c := range map[string]struct {
		hide                  func(*fixture, *sourcetest.Process)
		bornLater, seenBefore bool
	}{
		"older than the first scrape":         {hide: unlist},
		"born out of view":                    {hide: unlist, bornLater: true},
		"listed from its birth, but denied":   {hide: deny, bornLater: true},
		"seen, and again after three scrapes": {hide: unlist, seenBefore: true},
		"seen born, and again after three":    {hide: unlist, bornLater: true, seenBefore: true},
		"older than the first scrape, denied": {hide: deny},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Policy{})
			f.NoClocks = true // Under hidepid each scrape lists the processes.
			if c.bornLater {
				f.scrape()
			}
			p := f.Spawn(2, 1, "old", 4096)
			p.Counters = source.Counters{CPU: source.CPU{User: 3_600_000, System: 7000}, Wait: 500, MinorFaults: 900, MajorFaults: 80}
			p.Children = source.CPU{User: 60_000}
			if c.seenBefore {
				f.scrape()
			}
			c.hide(f, p)
			f.scrape()
			f.scrape()
			want := rollupOf(f.scrape(), Other).Counters

			f.Processes[p.PID] = p
			clear(p.Fails)
			r := f.scrape()
			require.Equal(t, 2, r.InOther)
			assert.Equal(t, want, rollupOf(r, Other).Counters)

			f.Run(p, 30, 0)
			want.User += 30
			assert.Equal(t, want, rollupOf(f.scrape(), Other).Counters, "what it uses in view counts")
		})
	}
}

func TestTheMemoryOfARollupIsExact(t *testing.T) {
	f := newFixture(t, Policy{MaxGroups: 1})
	p := f.Spawn(2, 1, "worker", 8<<20+4096)
	resident := func() uint64 { return rollupOf(f.scrape(), "worker").Memory.Resident }
	assert.Equal(t, p.Memory.Resident, resident())

	f.Run(p, 0, 0)
	p.Counters.MinorFaults++
	p.Memory.Resident += 4096
	assert.Equal(t, p.Memory.Resident, resident(), "a page more, which stat does not show")

	f.Run(p, 0, 0)
	p.Memory.Resident -= 4 << 20
	assert.Equal(t, p.Memory.Resident, resident(), "given back without a fault")

	p.Memory.Resident -= 4096
	for range Rotation - 1 {
		f.scrape()
	}
	assert.Equal(t, p.Memory.Resident, resident(), "a page reclaimed, which stat does not show")

	f.Run(p, 0, 0)
	p.Memory.Resident = 6<<20 + 4096
	p.Fails["statm"] = source.ErrMalformed
	assert.Equal(t, uint64(6<<20), resident(), "without statm, the estimate is better than nothing")
	f.Run(p, 0, 0)
	clear(p.Fails)
	assert.Equal(t, p.Memory.Resident, resident())
}

func TestASleeperWhoseParentExitsOutOfViewHasItsNewParentWithinARotation(t *testing.T) {
	const hidden = 99
	f := newFixture(t, Policy{MaxProcesses: 10})
	for pid := int32(2); pid <= 10; pid++ {
		f.Spawn(pid, hidden, "orphan", 4096)
	}
	f.scrape()
	for pid := int32(2); pid <= 10; pid++ {
		f.Processes[pid].Parent = 1
	}
	for range Rotation - 1 {
		f.scrape()
	}
	for _, row := range f.scrape().Rows[1:10] {
		assert.Equal(t, int32(1), row.Resource.Parent, "the parent of %d", row.Resource.PID)
	}
}

func TestThePastOfAHiddenProcessThatReusedAPIDIsNoIncrease(t *testing.T) {
	f := newFixture(t, Policy{})
	earlier := f.Spawn(2, 1, "earlier", 4096)
	f.scrape()
	f.Reap(earlier)
	p := f.Spawn(2, 1, "hidden", 4096)
	p.Fails["stat"] = fs.ErrPermission
	f.Run(p, 3_600_000, 0)
	f.scrape()
	f.scrape()

	clear(p.Fails)
	r := f.scrape()
	require.Equal(t, 2, r.InOther)
	assert.Zero(t, rollupOf(r, Other).Counters.User)
}
