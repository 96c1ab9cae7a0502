// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package decode

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"slices"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// cost returns the MiB that work allocates, and the MiB that its result keeps alive.
func cost(work func() *Stream) (allocated, kept float64) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	result := work()
	runtime.GC()
	runtime.ReadMemStats(&after)
	runtime.KeepAlive(result)
	return float64(after.TotalAlloc-before.TotalAlloc) / (1 << 20), (float64(after.HeapAlloc) - float64(before.HeapAlloc)) / (1 << 20)
}

func TestMillionsOfEmptyEntriesAreRefusedCheaply(t *testing.T) {
	files := map[string][]byte{
		"lines":       storetest.Inflated(storetest.Field(4, bytes.Repeat(storetest.Field(4, nil), 8000)), 250),
		"comments":    storetest.Inflated(storetest.Field(13, make([]byte, 8000)), 250),
		"labels":      storetest.Inflated(storetest.Field(2, bytes.Repeat(storetest.Field(3, nil), 8000)), 250),
		"deep stack":  storetest.Inflated(storetest.Field(2, bytes.Repeat([]byte{1 << 3, 1}, 1_000_000)), 1),
		"long string": storetest.Inflated(storetest.Field(6, make([]byte, 60_000)), 250),
	}
	for name, entry := range storetest.EmptyEntries {
		files[name] = storetest.Inflated(entry, 2_000_000)
	}
	for name, data := range files {
		var err error
		allocated, _ := cost(func() *Stream {
			err = streamed(storeOf(data), func(*profile.Sample) {})
			return nil
		})
		assert.Less(t, allocated, 48.0, name)
		assert.ErrorIs(t, err, ErrDamaged, name)
	}
}

// Each file is valid, and is filled almost to both limits on the tables.
func TestTheLargestTablesStayWithinTheStatedBound(t *testing.T) {
	const count = maxEntries - 200
	id := func(i int) []byte { return binary.AppendUvarint([]byte{1 << 3}, uint64(100+i)) }
	line := storetest.Field(4, []byte{1 << 3, 1})
	for name, tt := range map[string]struct {
		count int
		entry func(i int) []byte
	}{
		"mappings":  {count, func(i int) []byte { return storetest.Field(3, id(i)) }},
		"locations": {count, func(i int) []byte { return storetest.Field(4, id(i)) }},
		"functions": {count, func(i int) []byte { return storetest.Field(5, id(i)) }},
		"strings":   {count, func(int) []byte { return storetest.Field(6, []byte("a")) }},
		"lines":     {10, func(i int) []byte { return storetest.Field(4, append(id(i), bytes.Repeat(line, count/10)...)) }},
	} {
		var entries []byte
		for i := range tt.count {
			entries = append(entries, tt.entry(i)...)
		}
		for len(entries) < maxTableBytes-maxFieldBytes {
			entries = append(entries, storetest.Field(6, make([]byte, 60_000))...)
		}
		store := storeOf(storetest.Inflated(entries, 1))
		allocated, kept := cost(func() *Stream {
			stream, err := Open(store, file)
			require.NoError(t, err, name)
			return stream
		})
		t.Logf("%s: %.0f MiB allocated, %.0f MiB kept", name, allocated, kept)
		assert.Less(t, allocated, 80.0, name)
		assert.Less(t, kept, 32.0, name)
	}
}

func TestStacksThatMultiplyInlinedCallsAreRefused(t *testing.T) {
	location := storetest.Field(4, append([]byte{1 << 3, 100}, bytes.Repeat(storetest.Field(4, []byte{1 << 3, 1}), 15_000)...))
	sample := storetest.Field(2, append([]byte{2 << 3, 1}, storetest.Field(1, bytes.Repeat([]byte{100}, 60_000))...))
	visited := 0
	err := streamed(storeOf(storetest.Inflated(slices.Concat(location, sample), 1)), func(*profile.Sample) { visited++ })
	require.ErrorContains(t, err, "calls in its stacks")
	assert.Equal(t, 1, visited, "only the ordinary sample before it")
}
