// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

// LimitTrails leaves each trail of the table that many bytes.
func (t *Table) LimitTrails(bytes int64) {
	for _, p := range []*program{t.items, t.events} {
		if p != nil {
			p.trail.room.Store(bytes)
		}
	}
}

// TrailBytes is what the trail for items holds.
func (t *Table) TrailBytes() int64 { return maxTrailBytes - t.items.trail.room.Load() }
