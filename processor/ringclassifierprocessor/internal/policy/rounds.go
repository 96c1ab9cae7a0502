// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "slices"

const (
	// absentAfter is how many scrapes a process can miss and keep its place.
	absentAfter = 3
	// longestWait bounds that time for a process with a long cadence.
	longestWait = 15 * minute
)

// rounds counts the scrapes of a host, to find the processes that have gone.
//
// A round ends when a process shows up for the second time in it, with a timestamp that
// is new to the host. So rounds follow the scrapes without knowing their interval, and
// neither downtime nor a sender that catches up with the others adds any.
type rounds struct {
	round uint32
	// elapsed adds up the lengths of the rounds.
	elapsed int64
	// roundAt and roundTick are the timestamp and the tick at which this round began.
	roundAt, roundTick int64
	cadence            int64
	// checkedBatch is the batch in which absent processes were last looked for.
	checkedBatch uint64
}

// noteRepeat takes in a new scrape of a process that has been heard in this round.
func (c *Classifier) noteRepeat(h *host, s *Sighting, cadence int64) {
	if s.Time-h.roundAt > cadence/2 || c.roundOverdue(h) {
		h.cadence = cadence
		c.nextRound(h, s, cadence)
	}
}

// noteStranger keeps the rounds going on a host where no tracked process comes twice.
func (c *Classifier) noteStranger(h *host, s *Sighting) {
	c.hearHost(h)
	c.emptyHosts.Get(h.key)
	gap := s.Time - h.roundAt
	switch {
	case h.roundAt == 0:
		h.roundAt, h.firstSeen = s.Time, s.Time
	case gap > max(minute, 2*h.cadence) && gap <= hour, c.roundOverdue(h):
		c.nextRound(h, s, lateness)
	}
}

// roundOverdue reports that no sender has passed the timestamp of the round for minutes.
// That timestamp was wrong, or the host's clock has stepped back, so any other may replace it.
func (c *Classifier) roundOverdue(h *host) bool {
	return c.tick-h.roundTick > h.timeout()
}

// nextRound begins a round. The last one counts as no longer than maxLength.
func (c *Classifier) nextRound(h *host, s *Sighting, maxLength int64) {
	length := s.Time - h.roundAt
	if length <= 0 || length > maxLength {
		length = maxLength
	}
	h.round++
	h.elapsed += length
	h.roundAt, h.roundTick = s.Time, c.tick

	// A batch may hold many scrapes, process by process. Those at its end have missed none.
	if h.checkedBatch != s.Batch {
		h.checkedBatch = s.Batch
		c.releaseAbsent(h)
		c.freeBlockedPlaces(h)
	}
	c.advanceTrial(h)
}

func (c *Classifier) releaseAbsent(h *host) {
	// Backward, because a release fills its slot from the end.
	for _, p := range slices.Backward(h.present) {
		// Rounds follow the fastest source on the host, so slower ones get their own time.
		if h.round-p.round > absentAfter && h.elapsed-p.heard > min(absentAfter*p.Cadence, longestWait) {
			c.release(p)
			c.markDirty(p)
		}
	}
}

// freeBlockedPlaces keeps a wrong timestamp from blocking a place for long. It frees
// the places that were given up minutes ago, at a time that the host has still not reached.
func (c *Classifier) freeBlockedPlaces(h *host) {
	latest, beforeTick := h.roundAt+max(minute, h.cadence), c.tick-h.timeout()
	for i := range h.rings {
		h.rings[i].pullBack(latest, beforeTick)
	}
	for _, pool := range h.rules {
		pool.pullBack(latest, beforeTick)
	}
}
