// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package hashing holds the hashes that several of the deciding packages use.
// Stored state and the arms of running experiments depend on them, so they must not change.
package hashing

import "github.com/cespare/xxhash/v2"

// NameKey is how a record refers to a rule or an arm. It is never zero, which means none.
func NameKey(name string) uint32 {
	return max(uint32(xxhash.Sum64String(name)), 1)
}

// Mix spreads the bits of x, as the last step of SplitMix64 does.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
