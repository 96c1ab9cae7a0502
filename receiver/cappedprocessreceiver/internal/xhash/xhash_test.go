// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package xhash

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
)

func key(start, end uint64, pairs ...string) uint64 {
	attributes := pcommon.NewMap()
	for i := 0; i < len(pairs); i += 2 {
		attributes.PutStr(pairs[i], pairs[i+1])
	}
	return Hash64(WithMap(attributes), WithUint64(start), WithUint64(end))
}

func TestTheOrderOfAttributesDoesNotCount(t *testing.T) {
	assert.Equal(t, key(1, 2, "a", "x", "b", "y"), key(1, 2, "b", "y", "a", "x"))
}

func TestDifferentPointsHaveDifferentKeys(t *testing.T) {
	seen := map[uint64]string{}
	for name, hash := range map[string]uint64{
		"the first":             key(1, 2, "a", "x", "b", "y"),
		"swapped values":        key(1, 2, "a", "y", "b", "x"),
		"swapped times":         key(2, 1, "a", "x", "b", "y"),
		"one attribute":         key(1, 2, "a", "x"),
		"swapped key and value": key(1, 2, "x", "a"),
		"the same bytes":        key(1, 2, "ax", ""),
		"no attributes":         key(1, 2),
	} {
		assert.Empty(t, seen[hash], "has the key of %s", name)
		seen[hash] = name
	}
}
