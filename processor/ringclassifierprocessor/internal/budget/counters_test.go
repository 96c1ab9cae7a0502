// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package budget

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

// host is a ledger, and the claims that its caller keeps.
type host struct {
	Ledger
	claims [30]Claim
}

func (h *host) present() []Claim {
	return slices.DeleteFunc(slices.Clone(h.claims[:]), func(c Claim) bool { return !c.Present })
}

func randomWish(random *rand.Rand) Wish {
	if rule := int32(random.IntN(8)); rule < 3 {
		return Wish{Rule: rule, Want: uint8(rule), Reason: ringstore.ReasonRule}
	}
	return Wish{Rule: NoRule, Want: uint8(1 + random.IntN(4)), Reason: ringstore.Reason(random.IntN(int(ringstore.ReasonRule)))}
}

// requireRecount counts the pools and the levels from the claims alone.
func requireRecount(t *testing.T, b *Budgets, hosts []*host) {
	want := New(b.rings, b.rules).Levels()
	for _, h := range hosts {
		var holders, waiters [ringstore.Rings][]int32
		inRule := map[int32]int{}
		for _, c := range h.present() {
			holders[c.Ring] = append(holders[c.Ring], b.Rank(c.Wish))
			if c.Ring > c.Want && !c.OverRule {
				waiters[c.Want] = append(waiters[c.Want], b.Rank(c.Wish))
			}
			if c.Rule != NoRule && b.rules[c.Rule] != 0 && !c.OverRule {
				inRule[c.Rule]++
			}
			if h.silent {
				continue
			}
			want.ByRing[c.Ring]++
			want.ByCause[b.Cause(c.Wish)]++
			if c.Ring > c.Want {
				want.SpilledByCause[b.Cause(c.Wish)]++
			}
			if c.Suspect {
				want.Suspects++
			}
		}
		for ring := range h.rings {
			pool := &h.rings[ring]
			require.Len(t, holders[ring], pool.held)
			require.Len(t, waiters[ring], pool.waiting)
			require.True(t, slices.Equal(countRanks(holders[ring], waiters[ring]), pool.byRank), "ring %d has %v", ring, pool.byRank)
			require.True(t, pool.size == 0 || pool.held+len(pool.vacancies) <= pool.size)
		}
		for rule, size := range b.rules {
			pool := h.rulePool(int32(rule))
			require.Equal(t, inRule[int32(rule)], pool.held)
			require.LessOrEqual(t, pool.held+len(pool.vacancies), size)
		}
	}
	require.Equal(t, want, b.Levels())
}

func countRanks(holders, waiters []int32) (counts []rankCount) {
	byRank := map[int32]rankCount{}
	for _, rank := range holders {
		byRank[rank] = rankCount{rank, byRank[rank].holders + 1, 0}
	}
	for _, rank := range waiters {
		byRank[rank] = rankCount{rank, byRank[rank].holders, byRank[rank].waiters + 1}
	}
	for _, rank := range slices.Sorted(maps.Keys(byRank)) {
		counts = append(counts, byRank[rank])
	}
	return counts
}

func TestEveryCountEqualsARecount(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var rings [ringstore.Rings]int
			for ring := range Overflow {
				rings[ring] = random.IntN(6)
			}
			b := New(rings, []int{random.IntN(3), 0, 1 + random.IntN(3)})
			hosts := []*host{{Ledger: b.NewLedger()}, {Ledger: b.NewLedger()}}
			stayed := 0
			for step := range int64(1500) {
				h := hosts[random.IntN(len(hosts))]
				c := &h.claims[random.IntN(len(h.claims))]
				now := Moment{At: 1 + step/10, Tick: step}
				switch roll := random.IntN(20); {
				case roll == 0:
					h.SetSilent(random.IntN(2) == 0, h.present())
				case roll == 1:
					h.Lend(randomWish(random), now.At, Moment{At: now.At + 2, Tick: step})
				case roll == 2:
					*c = h.SetSuspect(*c, !c.Suspect)
				case roll == 3:
					h.Backdate(now.At, now.Tick-5)
				case roll < 7 && c.Present:
					*c = h.Release(*c, now)
				case roll < 10 || !c.Present:
					*c = h.Assign(*c, randomWish(random), now)
				case h.Stays(*c):
					// Assign is the oracle of its fast path. By this time, every vacancy may be taken.
					require.Equal(t, *c, h.Assign(*c, c.Wish, Moment{At: now.At + 1000}))
					stayed++
				default:
					*c = h.Assign(*c, c.Wish, now)
				}
				requireRecount(t, b, hosts)
			}
			require.Positive(t, stayed)

			// After a restart with lower budgets, the same holds.
			for ring := range rings {
				rings[ring] = (rings[ring] + 1) / 2
			}
			lowered := New(rings, []int{1, 1, 0})
			restarted := &host{Ledger: lowered.NewLedger()}
			for i, c := range hosts[0].present() {
				c.Present = false
				restarted.claims[i] = restarted.Restore(c, 1)
			}
			require.NotEmpty(t, restarted.present())
			var vacancies Vacancies
			for i, c := range hosts[1].claims {
				vacancies.AddAbsent(&restarted.Ledger, c, Moment{At: int64(i)})
			}
			vacancies.Apply(func() {})
			requireRecount(t, lowered, []*host{restarted})
		})
	}
}
