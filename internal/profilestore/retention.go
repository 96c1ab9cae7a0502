// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"cmp"
	"errors"
	"math"
	"math/bits"
	"slices"
	"time"
)

// Retention bounds a store.
type Retention struct {
	// MaxSize is in bytes, with each file rounded up to a 4 KiB block. Foreign files do not count.
	MaxSize int64
	MaxAge  time.Duration
}

// Reason says why retention deleted a snapshot.
type Reason string

// The reasons.
const (
	ReasonAge     Reason = "age"
	ReasonThinned Reason = "thinned"
	ReasonSize    Reason = "size"
	ReasonRuns    Reason = "runs"
)

const (
	// maxDeadRuns keeps a crash loop from filling the store with thousands of small runs.
	maxDeadRuns = 64
	// latestRuns dead runs, and each run's lastPressure pressure snapshots, outlast routine history.
	latestRuns   = 3
	lastPressure = 6

	// A run keeps every snapshot of its last keepAllFor, then one an hour, and after hourlyFor one a day.
	keepAllFor = time.Hour
	hourlyFor  = 72 * time.Hour

	// victimBatch is how many victims are put in order at a time. If more must go, the runs are read again.
	victimBatch = 2048
)

// tenure says who may delete from a run.
type tenure int

const (
	dead        tenure = iota // Anybody.
	own                       // We may.
	neighbour                 // Its own live process does.
	untouchable               // Nobody: the probe failed, or the format is newer.
)

// keptRun is all that retention holds of a run. Its snapshots stay on disk.
type keptRun struct {
	id            string
	tenure        tenure
	died          bool
	started, last time.Time
	// size includes the snapshots.
	size int64
	gone bool
	// eachSnapshot passes on the snapshots that are left, oldest first.
	eachSnapshot func(visit func(storedSnapshot))

	// The rest is what count found.
	snapshots int
	largest   int64
	// newest is the highest Seq. Snapshots that were written after the counting are left alone.
	newest int64
	// firstFull and lastFull name the first and the last snapshot that is not a CPU profile.
	firstFull, lastFull string
	// pressure holds the Seq of the last pressure snapshots.
	pressure []int64
}

// count measures the run's snapshots.
func (r *keptRun) count() {
	r.eachSnapshot(func(s storedSnapshot) {
		r.snapshots++
		r.size += s.size()
		r.largest = max(r.largest, s.size())
		r.last = s.time
		r.newest = s.seq
		if !s.series().cpu {
			r.firstFull = cmp.Or(r.firstFull, s.name)
			r.lastFull = s.name
		}
		if s.trigger.Pressure() {
			r.pressure = append(r.pressure, s.seq)
			r.pressure = r.pressure[max(len(r.pressure)-lastPressure, 0):]
		}
	})
}

// size is in whole blocks.
func (s *storedSnapshot) size() (size int64) {
	for _, f := range s.files {
		size += blocks(f.size)
	}
	return size
}

// rank is the order of deletion when the store is too large.
type rank int

const (
	rankOldHistory  rank = iota // Routine snapshots of the runs in the next rank.
	rankOldRun                  // Runs that ended cleanly, and the middle of a crash loop.
	rankHistory                 // Other routine snapshots.
	rankEarlierLoop             // First crashes between the oldest and the newest, and the good run before any.
	rankLatestRun               // The latest few dead runs.
	rankPressure                // A run's last pressure snapshots.
	rankCrash                   // The oldest and the newest first crash, and the latest death.
	rankBaseline                // A live run's baseline.
)

// victim is a snapshot, or with none a whole run.
type victim struct {
	run      *keptRun
	snapshot *storedSnapshot
	rank     rank
	// worth orders the victims of one rank.
	worth float64
}

// compareVictims gives the order of deletion. No two victims are equal in it.
func compareVictims(a, b victim) int {
	if order := cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.worth, b.worth), cmp.Compare(a.run.id, b.run.id)); order != 0 {
		return order
	}
	switch {
	case a.snapshot == b.snapshot:
		return 0
	case a.snapshot == nil:
		return 1
	case b.snapshot == nil:
		return -1
	}
	return cmp.Or(cmp.Compare(a.snapshot.seq, b.snapshot.seq), cmp.Compare(a.snapshot.name, b.snapshot.name))
}

// sweeper applies a Retention. It knows no files, so weeks of it test quickly.
type sweeper struct {
	Retention
	now    time.Time
	remove func(victim, Reason) bool

	size int64
	// promised is what neighbours, who rank as we do, will delete themselves.
	promised int64
	deadRuns int
}

// sweep returns the size that is left. The runs are oldest first.
func (w *sweeper) sweep(runs []*keptRun) int64 {
	var largest int64
	for _, r := range runs {
		w.size += r.size
		if r.tenure == dead {
			w.deadRuns++
		} else {
			largest = max(largest, r.largest)
		}
	}
	ranks := rankRuns(runs)
	var wholeRuns []victim
	for i, r := range runs {
		if r.tenure != dead {
			continue
		}
		v := victim{run: r, rank: ranks[i], worth: float64(i)}
		if w.now.Sub(r.last) > w.MaxAge {
			w.take(v, ReasonAge)
		}
		wholeRuns = append(wholeRuns, v)
	}
	eachSnapshot := func(visit func(victim, Reason)) {
		for i, r := range runs {
			if r.tenure != untouchable && !r.gone {
				w.review(r, ranks[i], visit)
			}
		}
	}

	eachSnapshot(func(v victim, why Reason) {
		if why != ReasonSize {
			w.take(v, why)
		}
	})
	slices.SortFunc(wholeRuns, compareVictims)
	for _, v := range wholeRuns {
		if w.deadRuns > maxDeadRuns {
			w.take(v, ReasonRuns)
		}
	}
	// Snapshots under pressure do not wait for retention, so room is made beforehand.
	target := w.MaxSize - min(max(w.MaxSize/8, 4*largest), w.MaxSize/2)
	w.shrink(target, func(add func(victim)) error {
		for _, v := range wholeRuns {
			add(v)
		}
		eachSnapshot(func(v victim, why Reason) {
			if why == ReasonSize {
				add(v)
			}
		})
		return nil
	})
	return w.size
}

var errSmallEnough = errors.New("the store is small enough")

// shrink takes victims in their order until the store is down to target.
func (w *sweeper) shrink(target int64, victims func(add func(victim)) error) {
	// Evidence goes for the bound itself, never for the room.
	smallEnough := func(next rank) bool {
		return w.size <= w.MaxSize && (w.size-w.promised <= target || next >= rankCrash)
	}
	if smallEnough(rankOldHistory) {
		return
	}
	// The one error that can come back is errSmallEnough.
	_ = ascending(victims, compareVictims, victimBatch, func(v victim) error {
		if smallEnough(v.rank) {
			return errSmallEnough
		}
		w.take(v, ReasonSize)
		return nil
	})
}

func (w *sweeper) take(v victim, why Reason) {
	switch {
	case v.run.gone:
	case v.run.tenure == neighbour:
		w.promised += v.snapshot.size()
	case !w.remove(v, why):
	case v.snapshot == nil:
		v.run.gone = true
		w.size -= v.run.size
		w.deadRuns--
	default:
		v.run.size -= v.snapshot.size()
		w.size -= v.snapshot.size()
	}
}

// rankRuns ranks the dead among runs, which are oldest first.
func rankRuns(runs []*keptRun) []rank {
	ranks := make([]rank, len(runs))
	var over, deaths, firsts []int
	for i, r := range runs {
		if r.tenure != dead {
			continue
		}
		ranks[i] = rankOldRun
		if r.died {
			deaths = append(deaths, i)
			switch n := len(over); {
			case n == 0:
				firsts = append(firsts, i)
			case !runs[over[n-1]].died:
				// The good run stays too: without it this crash would look like a repeat.
				ranks[over[n-1]] = rankEarlierLoop
				firsts = append(firsts, i)
			case r.lifetime() > 10*max(runs[over[n-1]].lifetime(), time.Minute):
				firsts = append(firsts, i)
			}
		}
		over = append(over, i)
	}
	for _, i := range firsts {
		ranks[i] = rankEarlierLoop
	}
	for _, i := range over[max(len(over)-latestRuns, 0):] {
		ranks[i] = rankLatestRun
	}
	if len(deaths) > 0 {
		for _, i := range []int{firsts[0], firsts[len(firsts)-1], deaths[len(deaths)-1]} {
			ranks[i] = rankCrash
		}
	}
	return ranks
}

func (r *keptRun) lifetime() time.Duration { return r.last.Sub(r.started) }

// series sorts snapshots into those that can stand in for one another.
type series struct{ cpu, pressure bool }

func (s *storedSnapshot) series() series {
	cpu := slices.ContainsFunc(s.files, func(f storedFile) bool { return f.kind == CPU })
	return series{cpu, s.trigger.Pressure()}
}

// review passes on each snapshot of a run that may be deleted, which the last one
// never may. ReasonSize means that it goes only if the store is too large. Any
// other reason means that age has made it redundant. runRank counts for a dead run only.
func (w *sweeper) review(r *keptRun, runRank rank, visit func(victim, Reason)) {
	history := rankHistory
	switch {
	case r.tenure != dead:
	case runRank == rankOldRun:
		history = rankOldHistory
	case runRank == rankCrash && r.lifetime() <= keepAllFor:
		history = rankPressure // A short crash stays whole.
	}
	previous := map[series]time.Time{}
	r.eachSnapshot(func(s storedSnapshot) {
		v := victim{run: r, snapshot: &s, rank: history}
		age, before := w.now.Sub(s.time), previous[s.series()]
		switch {
		case s.name == r.lastFull || s.seq > r.newest:
			return
		case s.name == r.firstFull || s.trigger == TriggerWarmup:
			if r.tenure != dead {
				v.rank = rankBaseline
				visit(v, ReasonSize)
			}
			return
		case age > w.MaxAge:
			visit(v, ReasonAge)
			return
		case slices.Contains(r.pressure, s.seq):
			v.rank = rankPressure
		case sameSpan(before, s.time, r.last.Sub(s.time)):
			visit(v, ReasonThinned)
			return
		}
		// A snapshot is worth the longest power-of-two span of time that it opens,
		// over its age. What survives is therefore spread out, and denser toward now.
		opens := bits.Len64(uint64(s.time.Unix() ^ before.Unix()))
		v.worth = math.Ldexp(1, opens) / (max(age, 0).Seconds() + time.Minute.Seconds())
		if v.rank == rankPressure {
			v.worth = -age.Seconds()
		}
		previous[s.series()] = s.time
		visit(v, ReasonSize)
	})
}

// sameSpan reports whether a snapshot of the given age adds nothing to the one before it.
func sameSpan(before, at time.Time, age time.Duration) bool {
	span := time.Hour
	if age > hourlyFor {
		span = 24 * time.Hour
	}
	return age > keepAllFor && before.Truncate(span).Equal(at.Truncate(span))
}
