// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package budget

import (
	"cmp"
	"slices"
)

// Moment is a timestamp of a host, and the tick of the collector's own clock at which it is handled.
type Moment struct {
	At, Tick int64
}

// pool is the places of one budget on one host.
//
// Nothing marks where a scrape ends, so a place that is given up at some timestamp can be
// taken only at a later one. Otherwise its old and its new holder could both carry it in one
// scrape. That holds however late a sender is, because a vacancy is kept until it is taken.
type pool struct {
	// size is the budget. Zero means no bound.
	size int
	occupancy
	// vacancies says when each free place was given up, latest first. A place that was never held has none.
	vacancies   []Moment
	lastVacated int64
}

// mustYield reports whether a holder is among the weakest, and a better waiter needs its place.
func (p *pool) mustYield(rank int32) bool {
	if p.waiting == 0 || p.size == 0 {
		return false
	}
	holders, waiters := p.before(rank)
	return holders+waiters > p.size
}

func (p *pool) full() bool {
	return p.size != 0 && p.held >= p.size
}

// tooRecent counts the vacancies that cannot be taken yet at a timestamp.
func (p *pool) tooRecent(now int64) int {
	n, _ := slices.BinarySearchFunc(p.vacancies, now, func(v Moment, now int64) int {
		if v.At >= now {
			return -1
		}
		return 1
	})
	return n
}

// take uses up a place that is free at a timestamp, if there is one beyond those reserved for others.
func (p *pool) take(reserved int, now int64) bool {
	if p.size == 0 {
		return true
	}
	room := p.size - p.held - reserved
	if room <= 0 {
		return false
	}
	tooRecent := p.tooRecent(now)
	if room <= tooRecent {
		return false
	}
	// It takes the place that came free last, and leaves the earlier ones to senders that are further behind.
	if len(p.vacancies) > tooRecent {
		p.vacancies = slices.Delete(p.vacancies, tooRecent, tooRecent+1)
	}
	return true
}

// vacate keeps a place that was given up from being taken until after that timestamp.
func (p *pool) vacate(m Moment) {
	if p.size != 0 {
		p.vacancies = slices.Insert(p.vacancies, p.tooRecent(m.At), m)
		p.lastVacated = max(p.lastVacated, m.At)
	}
}

// restore adds stored vacancies. One place may be among them many times, so it keeps only the latest, one for each free place.
func (p *pool) restore(stored []Moment) {
	all := slices.Concat(stored, p.vacancies)
	slices.SortFunc(all, latestFirst)
	p.lastVacated = max(p.lastVacated, all[0].At)
	p.vacancies = slices.Clone(all[:min(len(all), p.size-p.held)])
}

func latestFirst(a, b Moment) int { return cmp.Compare(b.At, a.At) }

func (p *pool) backdate(latest, beforeTick int64) {
	future := p.vacancies[:p.tooRecent(latest+1)]
	if len(future) == 0 {
		return
	}
	for i := range future {
		if future[i].Tick < beforeTick {
			future[i].At = latest
		}
	}
	slices.SortFunc(future, latestFirst)
	p.lastVacated = future[0].At
}
