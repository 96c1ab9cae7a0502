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

// pipeline is what a request takes once it is admitted: first a share of the cores, and then a wait for a backend.
type pipeline struct{ cpu, backend time.Duration }

// sendingClient sends one request after another, and stays away for two seconds when it is refused.
type sendingClient struct {
	*client
	began, backAt time.Time
	processing    bool
	left          pipeline
}

// overload has 150 clients send for a minute. It returns how many requests ended within the 5 seconds that a client gives them.
func (w *world) overload(p pipeline) (inTime int) {
	const step = 25 * time.Millisecond
	clients := make([]sendingClient, 150)
	for range time.Minute / step {
		var computing []*sendingClient
		for i := range clients {
			c := &clients[i]
			switch {
			case c.client == nil && w.now.After(c.backAt):
				*c = sendingClient{client: w.arrive(fmt.Sprint(i), 3*mib), began: w.now, left: p}
			case c.client == nil || c.Waiting():
			case c.Refusal() != "":
				w.leave(c.client)
				*c = sendingClient{backAt: w.now.Add(2 * time.Second)}
			case !c.processing:
				c.processing = true
				w.Process(w.now, &c.Request, 3*mib, 10*mib)
			case c.left.cpu > 0:
				computing = append(computing, c)
			case c.left.backend > 0:
				c.left.backend -= step
			default:
				if w.now.Sub(c.began) < 5*time.Second {
					inTime++
				}
				w.leave(c.client)
				*c = sendingClient{}
			}
		}
		for _, c := range computing {
			c.left.cpu -= step * time.Duration(w.heap.Cores) / time.Duration(max(len(computing), w.heap.Cores))
		}
		w.heap.Runnable = max(len(computing)-w.heap.Cores, 0)
		w.pass(step, 0)
	}
	return inTime
}

func TestRequestsThatTakeMuchCPUEndBeforeTheirClientsGiveUp(t *testing.T) {
	w := newWorld(false)
	w.heap.Cores = 1
	assert.Greater(t, w.overload(pipeline{cpu: 400 * time.Millisecond}), 120, "80% of what the core can do")

	w.pass(cpuLimitFor+time.Second, 0)
	assert.Zero(t, w.cpuLimit)
}

func TestASlowBackendLeavesTheWholePoolInUse(t *testing.T) {
	w := newWorld(false)
	w.heap.Cores = 1
	assert.Greater(t, w.overload(pipeline{cpu: 10 * time.Millisecond, backend: 1400 * time.Millisecond}), 550, "16 at once can do about 640")
}

// slowOnBusyCores has a request take four seconds while goroutines wait for a core.
func (w *world) slowOnBusyCores(sender string, cost int64) {
	w.heap.Runnable = w.heap.Cores + 1
	slow := w.send(sender, cost)
	w.pass(4*time.Second, 0)
	w.leave(slow)
}

func TestOneBusyMomentAfterASlowBackendSetsNoLimit(t *testing.T) {
	w := newWorld(false)
	slow := w.send("a", mib)
	w.pass(2*time.Second, 0)
	// The backend's answer wakes all that waited for it.
	w.heap.Runnable = 50
	w.Observe(w.now, w.heap)
	w.leave(slow)
	for i := range 50 {
		require.True(t, w.send(fmt.Sprint(i), mib).admitted())
	}
}

func TestTheLimitRefusesNobodyOnceACoreIsFree(t *testing.T) {
	w := newWorld(false)
	// This message stays in its receiver, so no request ends that could raise the limit.
	held := newClient("stream")
	held.Stream = true
	w.Process(w.now, &held.Request, 1, 10*mib)
	w.slowOnBusyCores("a", mib)
	require.Positive(t, w.cpuLimit)

	w.heap.Runnable = 0
	w.pass(100*time.Millisecond, 0)
	var burst []*client
	for i := range 50 {
		burst = append(burst, w.send(fmt.Sprint(i), mib))
	}
	w.pass(2*time.Second, 0)
	assert.Equal(t, len(burst), count(burst, (*client).admitted))
}

func TestTheLimitLeavesRoomForAQuietSenderBesideOneSlowRequest(t *testing.T) {
	w := newWorld(false)
	w.slowOnBusyCores("loud", 20*mib)
	require.True(t, w.send("loud", 20*mib).admitted())
	require.True(t, w.send("loud", 20*mib).Waiting())
	assert.True(t, w.send("quiet", mib).admitted())
}

func TestADryRunOnlyCountsWhatTheLimitWouldHoldBack(t *testing.T) {
	w := newWorld(true)
	w.slowOnBusyCores("a", mib)
	for range 50 {
		require.True(t, w.send("a", mib).admitted())
	}
	assert.Equal(t, int64(49), w.Stats().Waits)
	assert.Empty(t, w.Stats().Refused)
}
