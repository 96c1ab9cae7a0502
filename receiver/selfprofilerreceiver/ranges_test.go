// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestRangesEqualASet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r ranges
		set := map[int64]bool{}
		for range rapid.IntRange(0, 12).Draw(t, "additions") {
			first := rapid.Int64Range(1, 30).Draw(t, "first")
			last := first + rapid.Int64Range(0, 4).Draw(t, "more")
			r = r.with(first, last)
			for seq := first; seq <= last; seq++ {
				set[seq] = true
			}
		}
		starts := 0
		for seq := range int64(36) {
			require.Equal(t, set[seq], r.has(seq))
			require.Equal(t, set[seq], r.above(seq-1).has(seq))
			if set[seq] && !set[seq-1] {
				starts++
			}
		}
		require.Len(t, r, starts)
		require.True(t, r.ordered())
	})
}
