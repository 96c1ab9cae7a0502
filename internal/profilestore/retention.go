// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"cmp"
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
)

// tenure says who may delete from a run.
type tenure int

const (
	dead        tenure = iota // Anybody.
	own                       // We may.
	neighbour                 // Its own live process does.
	untouchable               // Nobody: the probe failed, or the format is newer.
)

// keptRun is all that retention knows of a run.
type keptRun struct {
	id            string
	tenure        tenure
	died          bool
	started, last time.Time
	// size includes the snapshots.
	size      int64
	snapshots []*keptSnapshot
	gone      bool
}

type keptSnapshot struct {
	*storedSnapshot
	size int64
	gone bool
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
	snapshot *keptSnapshot
	rank     rank
	// worth orders the victims of one rank.
	worth float64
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

// sweep returns the size that is left.
func (w *sweeper) sweep(runs []*keptRun) int64 {
	var largest int64
	for _, r := range runs {
		w.size += r.size
		if r.tenure == dead {
			w.deadRuns++
			continue
		}
		for _, s := range r.snapshots {
			largest = max(largest, s.size)
		}
	}
	var victims []victim
	ranks := rankRuns(runs)
	for i, r := range runs {
		switch {
		case r.tenure == untouchable:
		case r.tenure == dead && w.now.Sub(r.last) > w.MaxAge:
			w.take(victim{run: r}, ReasonAge)
		case r.tenure == dead:
			victims = append(w.thin(victims, r, ranks[i]), victim{run: r, rank: ranks[i], worth: float64(i)})
		default:
			victims = w.thin(victims, r, rankBaseline)
		}
	}
	slices.SortStableFunc(victims, func(a, b victim) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.worth, b.worth))
	})

	// Snapshots under pressure do not wait for retention, so room is made beforehand.
	target := w.MaxSize - min(max(w.MaxSize/8, 4*largest), w.MaxSize/2)
	for _, v := range victims {
		if v.snapshot == nil && w.deadRuns > maxDeadRuns {
			w.take(v, ReasonRuns)
		}
	}
	for _, v := range victims {
		// Evidence goes for the bound itself, never for the room.
		if w.size <= w.MaxSize && (w.size-w.promised <= target || v.rank >= rankCrash) {
			break
		}
		w.take(v, ReasonSize)
	}
	return w.size
}

func (w *sweeper) take(v victim, why Reason) {
	switch {
	case v.run.gone:
	case v.run.tenure == neighbour:
		w.promised += v.snapshot.size
	case !w.remove(v, why):
	case v.snapshot == nil:
		v.run.gone = true
		w.size -= v.run.size
		w.deadRuns--
	default:
		v.snapshot.gone = true
		v.run.size -= v.snapshot.size
		w.size -= v.snapshot.size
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

func (s *keptSnapshot) series() series {
	_, cpu := s.Profile(CPU)
	return series{cpu, s.Trigger.Pressure()}
}

// thin deletes the snapshots of a run that age has made redundant, and adds
// those that may go for size to victims. The last one never may.
func (w *sweeper) thin(victims []victim, r *keptRun, runRank rank) []victim {
	history := rankHistory
	if runRank == rankOldRun {
		history = rankOldHistory
	} else if runRank == rankCrash && r.lifetime() <= keepAllFor {
		history = rankPressure // A short crash stays whole.
	}
	first, last, pressureFrom := r.landmarks()
	previous := map[series]time.Time{}
	for i, s := range r.snapshots {
		v := victim{run: r, snapshot: s, rank: history}
		age, before := w.now.Sub(s.Time), previous[s.series()]
		switch {
		case i == last:
			continue
		case i == first || s.Trigger == TriggerWarmup:
			if r.tenure != dead {
				victims = append(victims, victim{run: r, snapshot: s, rank: rankBaseline})
			}
			continue
		case age > w.MaxAge:
			w.take(v, ReasonAge)
			continue
		case s.Trigger.Pressure() && i >= pressureFrom:
			v.rank = rankPressure
		case sameSpan(before, s.Time, r.last.Sub(s.Time)):
			w.take(v, ReasonThinned)
			continue
		}
		// A snapshot is worth the longest power-of-two span of time that it opens,
		// over its age. What survives is therefore spread out, and denser toward now.
		opens := bits.Len64(uint64(s.Time.Unix() ^ before.Unix()))
		v.worth = math.Ldexp(1, opens) / (max(age, 0) + time.Minute).Seconds()
		if v.rank == rankPressure {
			v.worth = -age.Seconds()
		}
		victims = append(victims, v)
		previous[s.series()] = s.Time
	}
	return victims
}

// landmarks finds the first and the last snapshot that is not a CPU profile, and
// where the last pressure snapshots begin.
func (r *keptRun) landmarks() (first, last, pressureFrom int) {
	first, last = -1, -1
	pressure := 0
	for i, s := range slices.Backward(r.snapshots) {
		if !s.series().cpu {
			first, last = i, max(last, i)
		}
		if s.Trigger.Pressure() && pressure < lastPressure {
			pressure, pressureFrom = pressure+1, i
		}
	}
	return first, last, pressureFrom
}

// sameSpan reports whether a snapshot of the given age adds nothing to the one before it.
func sameSpan(before, at time.Time, age time.Duration) bool {
	span := time.Hour
	if age > hourlyFor {
		span = 24 * time.Hour
	}
	return age > keepAllFor && before.Truncate(span).Equal(at.Truncate(span))
}
