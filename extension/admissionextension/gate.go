// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// heapMaxAge is how old a reading of the runtime may be when a request is judged by it.
const heapMaxAge = 5 * time.Millisecond

// gate makes a policy.Door safe for concurrent use, and gives it the time and the heap.
type gate struct {
	readHeap func(limit int64) policy.Heap
	limit    atomic.Int64
	// wake tells the monitor that the door needs ticks.
	wake chan struct{}
	// broken is closed after a panic. Requests then pass as if there were no gate.
	broken    chan struct{}
	breakOnce sync.Once
	onPanic   func(error)

	mu     sync.Mutex
	door   *policy.Door
	heapAt time.Time
}

func newGate(limit int64, readHeap func(limit int64) policy.Heap, dryRun bool, onPanic func(error)) *gate {
	g := &gate{
		readHeap: readHeap,
		wake:     make(chan struct{}, 1),
		broken:   make(chan struct{}),
		onPanic:  onPanic,
		door:     policy.NewDoor(time.Now(), readHeap(limit), dryRun),
	}
	g.limit.Store(limit)
	return g
}

// do runs f on the door, which has a fresh reading of the heap. It does nothing once the gate is broken.
func (g *gate) do(f func(d *policy.Door, now time.Time)) {
	defer g.recoverPanic()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isBroken() {
		return
	}
	now := time.Now()
	if now.Sub(g.heapAt) >= heapMaxAge {
		g.heapAt = now
		g.door.Observe(now, g.readHeap(g.limit.Load()))
	}
	needed := g.door.NeedsTicks()
	f(g.door, now)
	if !needed && g.door.NeedsTicks() {
		notify(g.wake)
	}
}

// recoverPanic must be deferred. It makes a panic cost the gate, and not the collector.
func (g *gate) recoverPanic() {
	if value := recover(); value != nil {
		g.breakOnce.Do(func() {
			close(g.broken)
			g.onPanic(fmt.Errorf("panic: %v", value))
		})
	}
}

func (g *gate) isBroken() bool {
	select {
	case <-g.broken:
		return true
	default:
		return false
	}
}

// withDoor returns what f reads from the door.
func withDoor[T any](g *gate, f func(*policy.Door) T) (result T) {
	g.do(func(d *policy.Door, _ time.Time) { result = f(d) })
	return result
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
