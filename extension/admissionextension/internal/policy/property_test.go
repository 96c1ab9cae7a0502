// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// A client may leave at any step, which is what a cancel and a panic both come to.
func TestNothingLeaksAndNothingWaitsForEver(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(rapid.IntRange(0, 9).Draw(t, "dry run") == 0)
		var clients []*client
		pick := func(t *rapid.T, holds func(*client) bool) *client {
			found := slices.DeleteFunc(slices.Clone(clients), func(c *client) bool { return !holds(c) })
			if len(found) == 0 {
				t.Skip("no such request")
			}
			return found[rapid.IntRange(0, len(found)-1).Draw(t, "request")]
		}
		anyone := func(*client) bool { return true }
		reading := func(c *client) bool { return slices.Contains(w.reading, &c.Request) || c.interrupted }
		bytes := func(t *rapid.T, mostMiB int64) int64 {
			return rapid.Int64Range(0, mostMiB*4).Draw(t, "bytes") * mib / 4
		}
		newcomer := func(t *rapid.T) *client {
			c := newClient(rapid.SampledFrom([]string{"a", "b", "c", "d", "e", "f"}).Draw(t, "sender"))
			c.HasWindow = rapid.Bool().Draw(t, "compressed")
			clients = append(clients, c)
			return c
		}

		// Admissions must respect the budget of their moment. Growth and a shrinking budget may exceed it.
		var before Stats
		withinBudget := func(t *rapid.T) {
			after := w.Stats()
			if after.Admitted > before.Admitted && after.Budget == before.Budget && !w.dryRun {
				require.LessOrEqual(t, after.InFlight[Processing], after.Budget)
			}
			before = after
		}

		t.Repeat(map[string]func(*rapid.T){
			"arrive": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "together") {
					w.Arrive(w.now, &newcomer(t).Request, bytes(t, 30))
				}
			},
			"stream": func(t *rapid.T) {
				c := newcomer(t)
				c.Stream = true
				w.Process(w.now, &c.Request, bytes(t, 4), bytes(t, 200))
			},
			"grow": func(t *rapid.T) {
				c := pick(t, reading)
				w.Grow(w.now, &c.Request, c.Allowance()+bytes(t, 30))
			},
			"process": func(t *rapid.T) { w.Process(w.now, &pick(t, reading).Request, bytes(t, 20), bytes(t, 200)) },
			"abandon": func(t *rapid.T) { w.Abandon(w.now, &pick(t, anyone).Request) },
			"leave": func(t *rapid.T) {
				c := pick(t, anyone)
				w.leave(c)
				w.leave(c)
				clients = slices.DeleteFunc(clients, func(other *client) bool { return other == c })
			},
			"collect": func(t *rapid.T) {
				w.heap.Runnable = rapid.IntRange(0, 2*w.heap.Cores).Draw(t, "runnable")
				w.collect(bytes(t, 300))
			},
			"reload": func(t *rapid.T) { w.SetStopping(w.now, rapid.IntRange(0, 3).Draw(t, "stopping") == 0) },
			"pass": func(t *rapid.T) {
				w.pass(time.Duration(rapid.IntRange(1, 4000).Draw(t, "ms"))*time.Millisecond, bytes(t, 300))
				before = w.Stats()
			},
			"": func(t *rapid.T) {
				withinBudget(t)
				var held [stages]int64
				for _, c := range clients {
					if c.held.pool != nil {
						held[c.held.pool.stage] += c.held.bytes
					}
					if c.Refusal() != "" {
						require.Zero(t, c.held.bytes+c.wanted.bytes)
					}
					if c.Waiting() {
						require.False(t, w.dryRun)
						require.True(t, w.NeedsTicks())
						require.True(t, c.Stream || c.waited+w.now.Sub(c.since) <= c.MaxWait+25*time.Millisecond)
					}
				}
				require.Equal(t, held, w.Stats().InFlight)
				require.Equal(t, count(clients, (*client).Waiting), w.Stats().Waiting)
			},
		})

		for _, c := range clients {
			w.leave(c)
		}
		require.Zero(t, w.Stats().InFlight)
		require.Zero(t, w.Stats().Waiting)
		require.Zero(t, w.uploads.inHeap+w.processing.inHeap)
		require.Empty(t, w.reading)
		for _, s := range w.senders {
			require.Zero(t, s.held)
			require.Zero(t, s.requests)
		}
	})
}
