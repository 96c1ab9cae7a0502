// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package storetest

import (
	"fmt"
	"math/rand/v2"

	"github.com/google/pprof/profile"
)

// LargeHeap makes a heap profile in the shape of a collector's that has run for
// weeks: deep stacks that share their functions, most with nothing left in use.
func LargeHeap(stacks int) *profile.Profile {
	const functions, depth, components = 4000, 30, 20
	random := rand.New(rand.NewPCG(1, 1))
	mapping := &profile.Mapping{ID: 1, File: "otelcol", HasFunctions: true}
	p := &profile.Profile{
		SampleType: []*profile.ValueType{
			{Type: "alloc_objects", Unit: "count"},
			{Type: "alloc_space", Unit: "bytes"},
			{Type: "inuse_objects", Unit: "count"},
			{Type: "inuse_space", Unit: "bytes"},
		},
		PeriodType: &profile.ValueType{Type: "space", Unit: "bytes"},
		Mapping:    []*profile.Mapping{mapping},
	}
	for id := uint64(1); id <= functions; id++ {
		function := &profile.Function{ID: id, Name: fmt.Sprintf("example.com/pack/n%dprocessor/internal/cache.(*table).method%d", id%components, id)}
		p.Function = append(p.Function, function)
		p.Location = append(p.Location, &profile.Location{ID: id, Mapping: mapping, Address: id << 6, Line: []profile.Line{{Function: function, Line: int64(id)}}})
	}
	for i := range stacks {
		s := &profile.Sample{Value: []int64{8192, MiB / 2, 0, 0}, NumLabel: map[string][]int64{"bytes": {64}}}
		if i%10 == 0 {
			copy(s.Value[2:], s.Value)
		}
		for range depth {
			s.Location = append(s.Location, p.Location[random.IntN(functions)])
		}
		p.Sample = append(p.Sample, s)
	}
	return p
}
