// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/sourcetest"
)

func TestTheCPUOfExitedProcesses(t *testing.T) {
	// In each case init is the parent of shell, shell of job, and job of child. The last two have used 5 s that a scrape has seen.
	type family struct{ shell, job, child *sourcetest.Process }
	for name, c := range map[string]struct {
		policy Policy
		act    func(*fixture, family)
		want   uint64
	}{
		"one that lives and dies between scrapes counts": {want: 70, act: func(f *fixture, _ family) {
			brief := f.Spawn(9, 30, "brief", 4096)
			f.Run(brief, 70, 0)
			f.Reap(brief)
		}},
		"an orphan counts once": {want: 30, act: func(f *fixture, m family) {
			f.Reap(m.job)
			f.Run(m.child, 30, 0)
			f.Reap(m.child)
		}},
		"a parent and a child that die together count once": {want: 30, act: func(f *fixture, m family) {
			f.Run(m.child, 30, 0)
			f.Reap(m.child)
			f.Reap(m.job)
		}},
		"an orphan counts once when its subreaper dies too": {want: 30, act: func(f *fixture, m family) {
			// The ancestry becomes init, shell, subreaper, middle, job, child. In the end init adopts middle, but shell has the child time.
			subreaper, middle := f.Spawn(40, m.shell.PID, "subreaper", 4096), f.Spawn(50, 40, "middle", 4096)
			subreaper.Subreaper = true
			m.job.Parent = middle.PID
			f.Run(m.job, 0, 0)
			f.scrape()
			f.Reap(m.job)
			f.Run(m.child, 30, 0)
			f.Reap(m.child)
			f.Reap(subreaper)
		}},
		"an orphan that could not be read counts once": {want: 30, act: func(f *fixture, m family) {
			m.child.Fails["stat"] = source.ErrMalformed
			f.Reap(m.job)
			f.scrape()
			f.Run(m.child, 30, 0)
			f.Reap(m.child)
		}},
		"a deduction that waits for an unread parent leaves the child time of others alone": {want: 900, act: func(f *fixture, m family) {
			sibling := f.Spawn(25, m.shell.PID, "sibling", 4096)
			f.Run(sibling, 900, 0)
			f.scrape()
			m.job.Fails["stat"] = source.ErrMalformed
			f.Reap(m.child)
			f.Reap(sibling)
			f.scrape()
			f.scrape()
			clear(m.job.Fails)
		}},
		"one whose parent was never read counts once": {want: 900, act: func(f *fixture, m family) {
			unread, seen := f.Spawn(40, m.shell.PID, "unread", 4096), f.Spawn(50, 40, "seen", 4096)
			unread.Fails["stat"] = source.ErrMalformed
			f.Run(seen, 900, 0)
			f.scrape()
			f.Reap(seen)
			f.Reap(unread)
		}},
		"one reaped after our visit to it, and before our visit to its parent, counts once": {want: 30, act: func(f *fixture, m family) {
			f.Run(m.child, 30, 0)
			f.OnVisit = func(pid int32) {
				if pid == m.job.PID && f.Exists(m.child.PID) {
					f.Reap(m.child)
				}
			}
		}},
		"one that is unread has not vanished": {want: 30, act: func(f *fixture, m family) {
			f.Run(m.child, 30, 0)
			m.child.Fails["stat"] = source.ErrMalformed
			f.scrape()
			clear(m.child.Fails)
		}},
		"what an excluded one used earlier does not count": {policy: Policy{Exclude: is("child")}, want: 0, act: func(f *fixture, m family) {
			f.Reap(m.child)
		}},
		"the children of one outside include do not count": {policy: Policy{Include: is("job")}, want: 20, act: func(f *fixture, m family) {
			for _, parent := range []*sourcetest.Process{m.shell, m.job} {
				brief := f.Spawn(9, parent.PID, "brief", 4096)
				f.Run(brief, 20, 0)
				f.Reap(brief)
			}
		}},
		"a parent that ignores SIGCHLD costs others nothing": {want: 70, act: func(f *fixture, m family) {
			m.job.DiscardsChildren = true
			f.Run(m.job, 0, 0)
			f.Reap(m.child)
			brief := f.Spawn(9, m.shell.PID, "brief", 4096)
			f.Run(brief, 70, 0)
			f.Reap(brief)
		}},
		"a deduction that matches no child time lapses after a scrape": {want: 70, act: func(f *fixture, m family) {
			delete(f.Processes, m.child.PID)
			f.scrape()
			f.scrape()
			brief := f.Spawn(9, m.shell.PID, "brief", 4096)
			f.Run(brief, 70, 0)
			f.Reap(brief)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.policy)
			m := family{f.Spawn(30, 1, "shell", 4096), f.Spawn(20, 30, "job", 4096), f.Spawn(10, 20, "child", 4096)}
			f.Run(m.job, 5000, 0)
			f.Run(m.child, 5000, 0)
			f.scrape()
			c.act(f, m)
			f.scrape()
			assert.Equal(t, c.want, rollupOf(f.scrape(), Other).Counters.User)
			assert.Empty(t, f.census.exits.deductions)
		})
	}
}
