// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

func TestAPanicInAFlushLeavesTheClassifierUnlocked(t *testing.T) {
	c, s := New(Config{MaxEntries: 10, NewRing: 3}), &Sighting{}
	(&actor{name: 9}).sight(s, hour)
	c.Observe(s)
	c.young.Values()[0].rule = 7
	require.Panics(t, func() { _ = c.Flush(true, func(*ringstore.Changes) error { return nil }) })
	require.True(t, c.mu.TryLock())
}
