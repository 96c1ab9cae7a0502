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

// TrailRoom is the bytes that the trail for items has left.
func (t *Table) TrailRoom() int64 { return t.items.trail.room.Load() }
