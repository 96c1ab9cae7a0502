// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const full = 230 * mib

func closedWorld(t *testing.T) *world {
	w := newWorld(false)
	w.collect(full)
	c := w.arrive("a", mib)
	w.pass(25*time.Millisecond, full)
	require.Equal(t, Memory, c.Refusal())
	require.True(t, w.Stats().Closed)
	return w
}

// knock has a client try twice a second, while the collector allocates so much a second.
// It returns how long it took to get in, or the whole length.
func (w *world) knock(length time.Duration, live, allocation int64) time.Duration {
	began := w.now
	for w.now.Sub(began) < length {
		c := w.send("a", mib)
		admitted := c.admitted()
		w.leave(c)
		if admitted {
			break
		}
		w.heap.Allocated += allocation / 2
		w.pass(time.Second/2, live)
	}
	return w.now.Sub(began)
}

func TestTheBudgetIsWhatTheRestOfTheCollectorLeaves(t *testing.T) {
	w := newWorld(false)
	w.heap.Stacks = 10 * mib
	w.collect(30 * mib)
	assert.Equal(t, int64(200*mib), w.Stats().Budget)

	w.send("a", 100*mib)
	w.collect(80 * mib)
	assert.Equal(t, int64(200*mib), w.Stats().Budget, "requests in flight do not count twice")
}

func TestGarbageNeverClosesTheDoor(t *testing.T) {
	w := newWorld(false)
	for range 20 {
		// A collection in a storm counts what was allocated while it ran.
		w.collect(300 * mib)
		c := w.arrive("a", mib)
		for c.Waiting() {
			w.pass(25*time.Millisecond, 20*mib)
			require.False(t, w.Stats().Closed)
		}
		require.True(t, c.admitted())
		w.leave(c)
	}
}

func TestNoCollectionIsForcedWithoutARequestThatNeedsIt(t *testing.T) {
	w := newWorld(false)
	w.collect(full)
	w.pass(time.Hour, full)
	assert.Zero(t, w.Stats().Collections)
}

func TestAClosedDoorForcesFewCollections(t *testing.T) {
	for allocation, most := range map[int64]int64{0: 3, 100 * mib: 21} {
		w := closedWorld(t)
		assert.Equal(t, time.Minute, w.knock(time.Minute, full, allocation))
		assert.LessOrEqual(t, w.Stats().Collections, most)
	}
}

func TestTheDoorOpensSoonAfterADrain(t *testing.T) {
	assert.Less(t, closedWorld(t).knock(time.Minute, 20*mib, 10*mib), 5*time.Second)
	assert.Less(t, closedWorld(t).knock(time.Minute, 20*mib, 0), 35*time.Second, "a queue that is dropped allocates nothing")

	w := closedWorld(t)
	w.collect(20 * mib)
	assert.False(t, w.Stats().Closed, "the runtime's own collection opens it too")
}

func TestARequestAboveTheBudgetHoldsUpNobody(t *testing.T) {
	w := newWorld(false)
	w.collect(150 * mib)
	large := w.send("a", 120*mib)
	small := w.send("b", mib)
	assert.True(t, small.admitted())
	w.leave(small)
	w.pass(3*time.Second, 150*mib)
	assert.Equal(t, Memory, large.Refusal())
	assert.False(t, w.Stats().Closed)
}

func TestAStreamWaitsAtAClosedDoor(t *testing.T) {
	w := closedWorld(t)
	message := newClient("a")
	message.Stream = true
	w.Process(w.now, &message.Request, 1, mib)
	w.pass(time.Minute, full)
	require.True(t, message.Waiting())
	w.pass(collectGapIdle, 20*mib)
	assert.True(t, message.admitted())
}

func TestTheLineShortensWhenItsDecompressorsFillTheHeap(t *testing.T) {
	w := newWorld(false)
	var compressed, plain []*client
	for i := range 100 {
		c := newClient(fmt.Sprint(i))
		c.HasWindow = true
		w.Arrive(w.now, &c.Request, 8*mib)
		compressed = append(compressed, c)
		plain = append(plain, w.arrive(fmt.Sprint(i), 8*mib))
	}
	waiting := count(plain, (*client).Waiting)
	w.collect(50 * mib)
	require.Greater(t, count(compressed, (*client).Waiting), 80)

	w.collect(70 * mib)
	assert.Equal(t, 7, count(compressed, (*client).Waiting))
	assert.Equal(t, waiting, count(plain, (*client).Waiting))
}
