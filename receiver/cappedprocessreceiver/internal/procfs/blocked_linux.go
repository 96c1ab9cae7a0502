// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	readTimeout = 500 * time.Millisecond
	maxStuck    = 8
)

// stuckReads has the paths of abandoned reads that have not returned. Each still holds a thread and a descriptor.
type stuckReads struct {
	sync.Mutex
	paths []string
}

// These are global because the reads outlive a reload.
var stuckArguments, stuckPasswd stuckReads

// readOrAbandon calls read, which cannot be cancelled, and returns source.ErrBlocked if it takes too long.
// It returns that error at once if a read of the same path is stuck, or if maxStuck reads are.
func readOrAbandon[T any](stuck *stuckReads, path string, read func() (T, error)) (T, error) {
	var none T
	stuck.Lock()
	likelyToBlock := len(stuck.paths) >= maxStuck || slices.Contains(stuck.paths, path)
	stuck.Unlock()
	if likelyToBlock {
		return none, source.ErrBlocked
	}

	var (
		value     T
		err       error
		panicked  string
		abandoned bool // guarded by stuck
		done      = make(chan struct{})
	)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			stuck.Lock()
			defer stuck.Unlock()
			if abandoned {
				i := slices.Index(stuck.paths, path)
				stuck.paths = slices.Delete(stuck.paths, i, i+1)
			}
			close(done)
		}()
		value, err = read()
	}()
	timer := time.NewTimer(readTimeout)
	defer timer.Stop()
	select {
	case <-done:
	case <-timer.C:
	}

	stuck.Lock()
	defer stuck.Unlock()
	select {
	case <-done:
		if panicked != "" {
			panic(panicked) // The caller's goroutine is the one that recovers and reports panics.
		}
		return value, err
	default:
		abandoned = true
		stuck.paths = append(stuck.paths, path)
		return none, source.ErrBlocked
	}
}
