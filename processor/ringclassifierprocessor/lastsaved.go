// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
)

// lastSaved holds when each processor last saved its state. It outlives a reload, so
// that state_age goes on rising. Otherwise frequent reloads would hide that nothing is saved.
var lastSaved = struct {
	sync.Mutex
	byWriter map[writer]*atomic.Pointer[time.Time]
}{byWriter: map[writer]*atomic.Pointer[time.Time]{}}

// writer includes the ID because two processors may have the same path, and then only one of them can save.
type writer struct {
	id   component.ID
	path string
}

// lastSavedBy returns where that time is kept. Until the first save, it is the time of the first call.
func lastSavedBy(id component.ID, path string) *atomic.Pointer[time.Time] {
	lastSaved.Lock()
	defer lastSaved.Unlock()
	key := writer{id, path}
	saved := lastSaved.byWriter[key]
	if saved == nil {
		saved = &atomic.Pointer[time.Time]{}
		saved.Store(new(time.Now()))
		lastSaved.byWriter[key] = saved
	}
	return saved
}
