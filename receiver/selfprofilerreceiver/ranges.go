// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"slices"
	"sort"
)

// ranges is a set of sequence numbers. Each element is the first and the last
// number of a range. The ranges are in order, with a gap between any two.
type ranges [][2]int64

// search returns the index of the first range that ends at or after seq.
func (r ranges) search(seq int64) int {
	return sort.Search(len(r), func(i int) bool { return r[i][1] >= seq })
}

func (r ranges) has(seq int64) bool {
	i := r.search(seq)
	return i < len(r) && r[i][0] <= seq
}

// with adds the numbers from first to last. Like append, it may change r.
func (r ranges) with(first, last int64) ranges {
	start := r.search(first - 1)
	end := start
	for end < len(r) && r[end][0] <= last+1 {
		first = min(first, r[end][0])
		last = max(last, r[end][1])
		end++
	}
	return slices.Replace(r, start, end, [2]int64{first, last})
}

// above leaves out the ranges that end at or before seq.
func (r ranges) above(seq int64) ranges {
	return r[r.search(seq+1):]
}

func (r ranges) ordered() bool {
	for i := range r {
		if r[i][0] > r[i][1] || i > 0 && r[i-1][1] >= r[i][0] {
			return false
		}
	}
	return true
}
