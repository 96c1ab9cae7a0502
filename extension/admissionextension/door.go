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
const heapMaxAge = 10 * time.Millisecond

// lockedDoor makes a policy.Door safe for concurrent use, and gives it the time and the heap.
type lockedDoor struct {
	readHeap func(limit int64) policy.Heap
	limit    atomic.Int64
	// wake tells the monitor that the door needs ticks.
	wake chan struct{}
	// broken is closed after a panic. Requests then pass as if there were no door.
	broken    chan struct{}
	breakOnce sync.Once
	onPanic   func(error)

	mu     sync.Mutex
	inner  *policy.Door
	heapAt time.Time
}

func newLockedDoor(limit int64, readHeap func(limit int64) policy.Heap, dryRun bool, onPanic func(error)) *lockedDoor {
	l := &lockedDoor{
		readHeap: readHeap,
		wake:     make(chan struct{}, 1),
		broken:   make(chan struct{}),
		onPanic:  onPanic,
		inner:    policy.NewDoor(time.Now(), readHeap(limit), dryRun),
	}
	l.limit.Store(limit)
	return l
}

// do runs f on the door, which has a fresh reading of the heap. It does nothing once the door is broken.
func (l *lockedDoor) do(f func(d *policy.Door, now time.Time)) {
	defer l.recoverPanic()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isBroken() {
		return
	}
	now := time.Now()
	if now.Sub(l.heapAt) >= heapMaxAge {
		l.heapAt = now
		l.inner.Observe(now, l.readHeap(l.limit.Load()))
	}
	needed := l.inner.NeedsTicks()
	f(l.inner, now)
	if !needed && l.inner.NeedsTicks() {
		notify(l.wake)
	}
}

// recoverPanic must be deferred. It makes a panic cost the door, and not the collector.
func (l *lockedDoor) recoverPanic() {
	if value := recover(); value != nil {
		l.breakOnce.Do(func() {
			close(l.broken)
			l.onPanic(fmt.Errorf("panic: %v", value))
		})
	}
}

func (l *lockedDoor) isBroken() bool {
	select {
	case <-l.broken:
		return true
	default:
		return false
	}
}

// withDoor returns what f reads from the door.
func withDoor[T any](l *lockedDoor, f func(*policy.Door) T) (result T) {
	l.do(func(d *policy.Door, _ time.Time) { result = f(d) })
	return result
}

func notify(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
