// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"cmp"
	"slices"
)

// pool is the places of one budget on one host.
//
// Nothing marks where a scrape ends, so a place that is given up at some
// timestamp can be taken only at a later one. Otherwise its old and its new
// holder could both carry it in one scrape. That holds however
// late a sender is, as a vacancy is kept until it is taken.
type pool struct {
	held, waiting int
	// ranks is sorted, best first, and has only the ranks in use.
	ranks []tally
	// vacancies holds the free places that have been held, latest first. With the holders, they fit the budget.
	vacancies   []vacancy
	lastVacated int64
}

// tally counts the processes of one rank. Waiters want this very ring, and have
// a claim on it. Those that would only spill into it are not counted.
type tally struct {
	rank, holders, waiters int32
}

// vacancy is a place that is free after a timestamp, and the tick at which it was given up.
type vacancy struct {
	at, tick int64
}

func (p *pool) count(rank, holders, waiters int32) {
	p.held += int(holders)
	p.waiting += int(waiters)
	i, found := slices.BinarySearchFunc(p.ranks, rank, func(t tally, rank int32) int { return cmp.Compare(t.rank, rank) })
	if !found {
		p.ranks = slices.Insert(p.ranks, i, tally{rank: rank})
	}
	t := &p.ranks[i]
	t.holders += holders
	if t.waiters += waiters; t.holders == 0 && t.waiters == 0 {
		p.ranks = slices.Delete(p.ranks, i, i+1)
	}
}

// ahead counts the holders that a rank cannot displace, and the waiters that outrank it.
func (p *pool) ahead(rank int32) (holders, waiters int) {
	for _, t := range p.ranks {
		if t.rank <= rank {
			holders += int(t.holders)
		}
		if t.rank < rank {
			waiters += int(t.waiters)
		}
	}
	return holders, waiters
}

// mustYield reports whether a holder is among the weakest, and a better waiter needs its place.
func (p *pool) mustYield(budget int, rank int32) bool {
	if p.waiting == 0 || budget == 0 {
		return false
	}
	holders, waiters := p.ahead(rank)
	return holders+waiters > budget
}

// cooling counts the vacancies that are too recent to take at a timestamp.
func (p *pool) cooling(now int64) int {
	n, _ := slices.BinarySearchFunc(p.vacancies, now, func(v vacancy, now int64) int {
		if v.at >= now {
			return -1
		}
		return 1
	})
	return n
}

// claim finds a place that is free at a timestamp, beyond those reserved for
// others. The caller must then count a holder, or vacate the place again.
func (p *pool) claim(budget, reserved int, now int64) bool {
	if budget == 0 {
		return true
	}
	room := budget - p.held - reserved
	if room <= 0 {
		return false
	}
	cooling := p.cooling(now)
	if room <= cooling {
		return false
	}
	// It takes the place that came free last, and leaves the earlier ones to later senders.
	if len(p.vacancies) > cooling {
		p.vacancies = slices.Delete(p.vacancies, cooling, cooling+1)
	}
	return true
}

// vacate keeps a place that nobody holds from being claimed up to a timestamp.
func (p *pool) vacate(budget int, at, tick int64) {
	if budget != 0 {
		p.vacancies = slices.Insert(p.vacancies, p.cooling(at), vacancy{at, tick})
		p.lastVacated = max(p.lastVacated, at)
	}
}

// restore adds stored vacancies. A place may be among them many times, so only the latest count, as many as are free.
func (p *pool) restore(budget int, stored []vacancy) {
	all := slices.Concat(stored, p.vacancies)
	slices.SortFunc(all, latestFirst)
	p.lastVacated = max(p.lastVacated, all[0].at)
	p.vacancies = slices.Clone(all[:min(len(all), budget-p.held)])
}

func latestFirst(a, b vacancy) int { return cmp.Compare(b.at, a.at) }

// pullBack moves the vacancies after a timestamp to it, if they were made before a tick.
func (p *pool) pullBack(latest, beforeTick int64) {
	future := p.vacancies[:p.cooling(latest+1)]
	if len(future) == 0 {
		return
	}
	for i := range future {
		if future[i].tick < beforeTick {
			future[i].at = latest
		}
	}
	slices.SortFunc(future, latestFirst)
	p.lastVacated = future[0].at
}
