// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

// world is a door with a ceiling of 240 MiB, and its clock and heap.
type world struct {
	*Door
	now  time.Time
	heap Heap
}

func newWorld(dryRun bool) *world {
	w := &world{now: time.Unix(1e9, 0), heap: Heap{Limit: 512 * mib, GoMemLimit: 300 * mib, GCPercent: 100, Cores: 8}}
	w.Door = NewDoor(w.now, w.heap, dryRun)
	return w
}

// client is a request that notes what the door tells it.
type client struct {
	Request
	woken, interrupted bool
}

func (c *client) WaitEnded()     { c.woken = true }
func (c *client) UploadRefused() { c.interrupted = true }

func (c *client) admitted() bool { return !c.Waiting() && c.Refusal() == "" }

func newClient(sender string) *client {
	c := &client{}
	c.Request = Request{Listener: c, Sender: sender, MaxWait: 3 * time.Second}
	return c
}

func (w *world) arrive(sender string, allowance int64) *client {
	c := newClient(sender)
	w.Arrive(w.now, &c.Request, allowance)
	return c
}

// send takes a request with a small body as far as the door lets it.
func (w *world) send(sender string, cost int64) *client {
	c := w.arrive(sender, 1)
	if c.admitted() {
		w.Process(w.now, &c.Request, 1, cost)
	}
	return c
}

func (w *world) leave(c *client) { w.Leave(w.now, &c.Request) }

// collect is a garbage collection that the runtime begins by itself.
func (w *world) collect(live int64) {
	w.heap.Live = live
	w.heap.Collections++
	w.Observe(w.now, w.heap)
}

// pass does what the monitor does for a while. A forced collection finds live bytes.
func (w *world) pass(length time.Duration, live int64) {
	for end := w.now.Add(length); w.now.Before(end); {
		w.now = w.now.Add(25 * time.Millisecond)
		w.Observe(w.now, w.heap)
		w.Tick(w.now)
		if w.NeedsCollection(w.now) {
			w.heap.Live = live
			w.heap.Collections++
			w.Collected(w.now, w.heap, 10*time.Millisecond)
		}
	}
}

func count(clients []*client, holds func(*client) bool) (n int) {
	for _, c := range clients {
		if holds(c) {
			n++
		}
	}
	return n
}

func TestCeiling(t *testing.T) {
	for name, tc := range map[string]struct{ goMemLimit, gcPercent, wantMiB int64 }{
		"under GOMEMLIMIT":              {500 * mib, 100, 400},
		"GOMEMLIMIT close to the limit": {950 * mib, 100, 375},
		"no GOMEMLIMIT":                 {math.MaxInt64, 100, 375},
		"no GOMEMLIMIT, and GOGC=200":   {math.MaxInt64, 200, 250},
	} {
		heap := Heap{Limit: 1000 * mib, GoMemLimit: tc.goMemLimit, GCPercent: tc.gcPercent}
		assert.Equal(t, tc.wantMiB*mib, heap.Ceiling(), name)
	}
}

func TestARequestWaitsForRoomAndThenIsRefused(t *testing.T) {
	w := newWorld(false)
	first := w.send("a", 100*mib)
	second := w.send("b", 100*mib)
	third := w.send("c", 100*mib)
	require.True(t, first.admitted())
	require.True(t, second.Waiting())

	w.pass(time.Second, 0)
	w.leave(first)
	assert.True(t, second.admitted())
	assert.Equal(t, time.Second, second.Waited())

	w.pass(2*time.Second-25*time.Millisecond, 0)
	assert.True(t, third.Waiting())
	w.pass(25*time.Millisecond, 0)
	assert.Equal(t, Busy, third.Refusal())
}

func TestARequestThatCanNeverFitIsRefusedForGood(t *testing.T) {
	w := newWorld(false)
	assert.Equal(t, TooLarge, w.send("a", w.MaxCost()+1).Refusal())

	endless := w.arrive("a", mib)
	w.Grow(w.now, &endless.Request, w.MaxCost())
	assert.Equal(t, TooLarge, endless.Refusal())

	w.collect(50 * mib)
	assert.True(t, w.send("a", w.MaxCost()).admitted(), "the largest request fits beside an ordinary collector's own heap")
}

func TestSmallRequestsDoNotStarveALargeOne(t *testing.T) {
	w := newWorld(false)
	small := w.send("a", 20*mib)
	large := w.send("b", 150*mib)
	later := w.send("a", 20*mib)
	assert.True(t, later.Waiting())
	w.leave(small)
	assert.True(t, large.admitted())
}

func TestASendersSmallRequestsDoNotPassItsLargeOne(t *testing.T) {
	w := newWorld(false)
	small := w.send("a", 20*mib)
	large := w.send("a", 150*mib)
	assert.True(t, w.send("a", mib).Waiting())
	assert.True(t, w.send("b", mib).admitted())
	w.leave(small)
	assert.True(t, large.admitted())
}

func TestASenderThatWorksGoesBeforeKnownSendersThatStall(t *testing.T) {
	w := newWorld(false)
	for range 20 {
		w.leave(w.send("quiet", 100<<10))
	}
	for i := range 400 {
		w.leave(w.send(fmt.Sprint(i), 1))
	}
	for i := range 400 {
		w.arrive(fmt.Sprint(i), 8*mib)
	}
	quiet := w.arrive("quiet", 8*mib)
	w.pass(slowAfter, 0)
	assert.True(t, quiet.admitted())
}

func TestTheUsualAllowanceFollowsRecentBodies(t *testing.T) {
	w := newWorld(false)
	for range 100 {
		w.leave(w.send("a", 1))
	}
	assert.Less(t, w.UsualAllowance(), int64(minClaim))

	large := w.arrive("a", w.UsualAllowance())
	w.Grow(w.now, &large.Request, 2*mib)
	w.Grow(w.now, &large.Request, 3*mib)
	assert.Greater(t, w.UsualAllowance(), int64(2*mib), "a large body counts before it has ended")
}

func TestOnlyAClientThatWaitedIsAbandoned(t *testing.T) {
	w := newWorld(false)
	first := w.send("a", 150*mib)
	second := w.send("b", 150*mib)
	w.Abandon(w.now, &first.Request)
	w.Abandon(w.now, &second.Request)
	assert.True(t, first.admitted())
	assert.Equal(t, ClientGone, second.Refusal())
}

func TestALoudSenderLeavesRoomForAQuietOne(t *testing.T) {
	w := newWorld(false)
	for range 200 {
		c := w.arrive("loud", 8*mib)
		if c.admitted() {
			w.Process(w.now, &c.Request, 3*mib, 20*mib)
		}
	}
	quiet := w.arrive("quiet", 8*mib)
	require.True(t, quiet.admitted())
	w.Process(w.now, &quiet.Request, 1, mib)
	assert.True(t, quiet.admitted())
}

func TestAKnownQuietSenderGoesBeforeACrowdAndSurvivesAFullLine(t *testing.T) {
	w := newWorld(false)
	w.leave(w.send("quiet", mib))
	var crowd []*client
	arrive := func() {
		for range 1000 {
			crowd = append(crowd, w.arrive(fmt.Sprint(len(crowd)), 8*mib))
		}
	}
	arrive()
	quiet := w.arrive("quiet", 8*mib)
	arrive()
	assert.Equal(t, 8*waitersPerCore+1, w.Stats().Waiting)
	assert.Equal(t, 2000-10-8*waitersPerCore, count(crowd, func(c *client) bool { return c.Refusal() == LineFull }))
	assert.Equal(t, LineFull, w.Screen(w.now, "newcomer"))
	assert.Empty(t, w.Screen(w.now, "quiet"))
	assert.Greater(t, w.RetryDelay(), 2*time.Second)

	w.leave(crowd[0])
	assert.True(t, quiet.admitted())
}

func TestTheLineGrowsWithTheRateOfSmallRequestsUpToItsShareOfMemory(t *testing.T) {
	for served, want := range map[int]int{500: 501, 5000: 960} {
		w := newWorld(false)
		for range served {
			w.leave(w.send("a", 1))
		}
		w.send("a", 150*mib)
		for range 2000 {
			w.arrive("a", 8*mib)
		}
		assert.Equal(t, want, w.Stats().Waiting)
	}
}

func TestTheLineIsShorterForRequestsWithLargeBuffers(t *testing.T) {
	w := newWorld(false)
	for range 200 {
		c := newClient("a")
		c.Buffer = mib
		w.Arrive(w.now, &c.Request, 8*mib)
	}
	assert.Equal(t, 60, w.Stats().Waiting, "a quarter of the ceiling")
}

// stallers are senders that each begin an upload, send nothing, and come back a second after they are refused.
type stallers struct {
	clients [200]*client
	backAt  [200]time.Time
}

func (s *stallers) step(w *world) {
	for i, c := range s.clients {
		switch {
		case c == nil && !w.now.Before(s.backAt[i]):
			s.clients[i] = w.arrive(fmt.Sprint("stalled-", i), 4*mib)
		case c != nil && c.Refusal() != "":
			w.leave(c)
			s.clients[i] = nil
			s.backAt[i] = w.now.Add(time.Second)
		}
	}
}

func TestSendersThatOnlyStallDoNotStarveAHeavyOne(t *testing.T) {
	const step, steps = 50 * time.Millisecond, 2400
	w := newWorld(false)
	w.heap.Cores = 2
	var crowd stallers
	var heavy *client
	served := 0
	for range steps {
		crowd.step(w)
		if heavy != nil && heavy.admitted() {
			w.Process(w.now, &heavy.Request, 3*mib, 20*mib)
			served++
		}
		if heavy == nil || !heavy.Waiting() {
			// A busy sender has its next request in line before the last one ends.
			next := w.arrive("heavy", 4*mib)
			if heavy != nil {
				w.leave(heavy)
			}
			heavy = next
		}
		w.pass(step, 0)
	}
	assert.Greater(t, served, steps/3, "alone it is served at every step")
}

func TestOnlyASenderThatDoesNothingButStallIsDemotedAndNotForLong(t *testing.T) {
	w := newWorld(false)
	for i := range 7 {
		w.arrive(fmt.Sprint(i), 8*mib)
	}
	w.leave(w.send("works too", 1))
	for _, name := range []string{"works too", "recovers", "stalls"} {
		w.arrive(name, 8*mib)
	}
	w.arrive("waits", 8*mib)
	w.pass(slowAfter, 0)
	assert.False(t, w.senders["works too"].demoted())
	assert.True(t, w.senders["recovers"].demoted())

	recovers := w.arrive("recovers", mib)
	require.True(t, recovers.Waiting(), "over half of the pool is in use")
	for _, r := range slices.Clone(w.reading) {
		w.Leave(w.now, r)
	}
	w.Process(w.now, &recovers.Request, 1, 1)
	assert.False(t, w.senders["recovers"].demoted())

	assert.True(t, w.senders["stalls"].demoted())
	w.pass(demotedFor+halfLife, 0)
	assert.False(t, w.senders["stalls"].demoted())
}

func TestSlowUploadsKeepHalfOfTheirPoolOnlyWhileOthersWait(t *testing.T) {
	w := newWorld(false)
	var slow []*client
	for i := range 10 {
		slow = append(slow, w.arrive(fmt.Sprint(i), 8*mib))
	}
	w.pass(5*time.Second, 0)
	require.Equal(t, 10, count(slow, (*client).admitted))

	next := w.arrive("next", 8*mib)
	w.pass(25*time.Millisecond, 0)
	assert.True(t, next.admitted())
	assert.Equal(t, 5, count(slow[:5], (*client).admitted), "the oldest go on")
	assert.Equal(t, 5, count(slow[5:], func(c *client) bool { return c.interrupted && c.Refusal() == SlowUpload }))
}

func TestOfUploadsThatGrowTogetherTheOldestFinishes(t *testing.T) {
	w := newWorld(false)
	var uploads []*client
	for i := range 10 {
		uploads = append(uploads, w.arrive(fmt.Sprint(i), 8*mib))
	}
	for size := int64(9 * mib); size <= 50*mib; size += mib {
		for _, c := range uploads {
			w.Grow(w.now, &c.Request, size)
		}
		require.LessOrEqual(t, w.Stats().InFlight[Upload], int64(120*mib+50*mib))
	}
	assert.True(t, uploads[0].admitted())
	assert.Less(t, count(uploads, (*client).admitted), 4)
}

func TestTheTableOfSendersIsBoundedAndForgets(t *testing.T) {
	w := newWorld(false)
	for i := range MaxSenders + 100 {
		w.leave(w.send(fmt.Sprint(i), w.MaxCost()+1))
	}
	assert.Len(t, w.senders, MaxSenders+1)
	assert.Equal(t, []SenderRefusals{{OtherSenders, 100}, {"0", 1}}, w.MostRefused(2))

	active := w.send("0", mib)
	w.now = w.now.Add(forgetAfter + halfLife)
	w.collect(0)
	assert.Len(t, w.senders, 1)
	w.leave(active)
}

func TestStoppingSendsAwayWaitersAndSlowUploads(t *testing.T) {
	w := newWorld(false)
	running := w.send("a", 150*mib)
	waiting := w.send("b", 150*mib)
	stalled := w.arrive("c", mib)
	w.SetStopping(w.now, true)
	w.pass(slowAfter, 0)
	assert.True(t, running.admitted())
	assert.Equal(t, Shutdown, waiting.Refusal())
	assert.True(t, stalled.interrupted)
	assert.Equal(t, Shutdown, w.arrive("d", 1).Refusal())
}

func TestADryRunAdmitsAllAndCounts(t *testing.T) {
	w := newWorld(true)
	clients := []*client{w.send("a", 100*mib), w.send("b", 100*mib), w.send("c", 500*mib)}
	for _, c := range clients {
		assert.True(t, c.admitted())
		w.leave(c)
	}
	w.collect(235 * mib)
	assert.True(t, w.send("d", mib).admitted())
	w.pass(time.Minute, 235*mib)

	stats := w.Stats()
	assert.Equal(t, map[Reason]int64{TooLarge: 1, Memory: 1}, stats.Refused)
	assert.Equal(t, int64(2), stats.Waits)
	assert.Zero(t, stats.Collections)
	assert.False(t, stats.Closed)
}

func TestADemotedSenderThatWaitsEndsNobodysUpload(t *testing.T) {
	w := newWorld(false)
	var slow []*client
	for i := range 7 {
		slow = append(slow, w.arrive(fmt.Sprint(i), 8*mib))
	}
	w.senders.find("stalls").uploadTooSlow(w.now)
	require.True(t, w.arrive("stalls", 8*mib).Waiting())
	w.pass(2*time.Second, 0)
	assert.Equal(t, len(slow), count(slow, (*client).admitted), "the pool has room for three more")
}
