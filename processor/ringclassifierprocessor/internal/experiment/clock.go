// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package experiment

import (
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// Vote is what one host says about the time. An experiment goes by the median of
// the votes, so each host counts once, however many processes or scrapes it sends.
type Vote struct {
	// Start is the host's time when this run of the collector began, or zero if that is not known yet.
	Start int64
	// Now is the host's time now.
	Now int64
}

// Median sorts the times. Of two in the middle, it returns the earlier.
func Median(times []int64) int64 {
	slices.Sort(times)
	return times[(len(times)-1)/2]
}

func (t *Tracker) open() bool {
	return t.current != nil && t.current.State <= ringstore.Running
}

// AppliesAt reports whether a timestamp of a host lies in the experiment. If even the host's first
// timestamp was past the end, its clock says nothing, and it takes part until the other hosts end the experiment.
func (t *Tracker) AppliesAt(now, hostFirstSeen int64) bool {
	return t.open() && (now < t.current.End || hostFirstSeen >= t.current.End || t.current.State == ringstore.Starting)
}

// StartAt starts the experiment, unless it has started or the timestamp is zero. The hosts may yet outvote that start.
func (t *Tracker) StartAt(now int64) {
	if t.current != nil && t.current.Start == 0 && now != 0 {
		t.setStart(now)
	}
}

func (t *Tracker) setStart(at int64) {
	t.current.Start = at
	t.current.Seen = at
	t.current.End = at + int64(t.cfg.Duration)
	t.revision++
}

// NoteRound takes in that one of so many hosts has been scraped again, and reports whether a vote is due.
// That is about four times while each host is scraped once.
func (t *Tracker) NoteRound(hosts int) (voteDue bool) {
	t.roundsToVote--
	if !t.open() || t.roundsToVote > 0 {
		return false
	}
	t.roundsToVote = hosts / 4
	return true
}

// VoteSoon makes a vote due at the next round.
func (t *Tracker) VoteSoon() { t.roundsToVote = 0 }

// CountVotes moves an open experiment on, and reports whether that has ended it. A start that is further than
// tolerance from the hosts' median is corrected. That stays possible for tolerance ticks after the first
// vote, because the first hosts to be heard may be those with a wrong clock or a backlog.
func (t *Tracker) CountVotes(votes []Vote, tick, tolerance int64) (ended bool) {
	e := t.current
	startInDoubt := e.State == ringstore.Starting || tick < t.startFixedAt
	t.starts = t.starts[:0]
	t.clocks = t.clocks[:0]
	for _, vote := range votes {
		if vote.Start != 0 || !startInDoubt {
			t.starts = append(t.starts, vote.Start)
			t.clocks = append(t.clocks, vote.Now)
		}
	}
	if len(t.clocks) == 0 {
		return false
	}

	if startInDoubt {
		if start := Median(t.starts); start < e.Start-tolerance || start > e.Start+tolerance {
			t.setStart(start)
		}
	}
	if e.State == ringstore.Starting {
		e.State = ringstore.Running
		t.startFixedAt = tick + tolerance
		t.revision++
	}

	now := Median(t.clocks)
	e.Seen = max(e.Seen, min(now, e.End))
	if now < e.End {
		return false
	}
	e.State = ringstore.Finished
	t.revision++
	return true
}
