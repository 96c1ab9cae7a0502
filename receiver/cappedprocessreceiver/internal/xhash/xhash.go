// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package xhash stands in for pdata's package of that name, which older Collector releases lack.
// It has only what the generated metrics builder calls, to find the point that a new one is summed into.
// scripts/generate.sh points the builder's import here.
package xhash

import (
	"hash/maphash"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

var seed = maphash.MakeSeed()

// Hash64 hashes its parts, whose order counts. The result holds only within this process.
func Hash64(parts ...uint64) uint64 {
	var hash uint64
	for _, part := range parts {
		hash = maphash.Comparable(seed, [2]uint64{hash, part})
	}
	return hash
}

// WithMap returns the part for attributes, whose order does not count. The receiver's are all strings.
func WithMap(attributes pcommon.Map) uint64 {
	var sum uint64
	for key, value := range attributes.All() {
		sum += maphash.Comparable(seed, [2]string{key, value.AsString()})
	}
	return sum
}

// WithUint64 returns the part for a number.
func WithUint64(n uint64) uint64 {
	return n
}
