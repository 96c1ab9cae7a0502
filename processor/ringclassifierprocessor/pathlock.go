// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import "sync"

// pathLocks lets one goroutine at a time work on a state file. Nothing can interrupt a
// call to a stalled disk, so without it each reload would leave one more thread stuck
// there. It belongs to the process, as a reload makes new factories.
var pathLocks = struct {
	sync.Mutex
	byPath map[string]*pathLock
}{byPath: map[string]*pathLock{}}

type pathLock struct {
	path string
	// held is full while the lock is held. Unlike a mutex, it lets a waiter give up.
	held chan struct{}
	// references is guarded by pathLocks.
	references int
}

// usePathLock returns the lock of a path, without taking it. The caller must discard it in the end.
func usePathLock(path string) *pathLock {
	pathLocks.Lock()
	defer pathLocks.Unlock()
	l := pathLocks.byPath[path]
	if l == nil {
		l = &pathLock{path: path, held: make(chan struct{}, 1)}
		pathLocks.byPath[path] = l
	}
	l.references++
	return l
}

func (l *pathLock) discard() {
	pathLocks.Lock()
	defer pathLocks.Unlock()
	l.references--
	if l.references == 0 {
		delete(pathLocks.byPath, l.path)
	}
}

// lock reports false if it has to wait and giveUp is closed first.
func (l *pathLock) lock(giveUp <-chan struct{}) bool {
	// One select over both would choose at random, and could drop a last flush that nothing holds up.
	select {
	case l.held <- struct{}{}:
		return true
	default:
	}
	select {
	case l.held <- struct{}{}:
		return true
	case <-giveUp:
		return false
	}
}

func (l *pathLock) unlock() { <-l.held }
