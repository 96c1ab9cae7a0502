// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/pipeline"
)

// A fate is what becomes of an element of a batch: an index into the table's routes, or mixed.
type fate int32

const (
	mixed   fate = -1 // its items have different fates
	dropped fate = 0
	kept    fate = 1 // in a table with one output
)

// A route is a set of outputs. Output 0 is the incoming batch itself, so what goes there is not even moved.
type route struct {
	stays  bool
	others []int
}

// Outputs lists the pipelines of each output of a connector's table. Pipelines that
// always get the same items form one output, so that they can share one batch.
func (t *Table) Outputs() [][]pipeline.ID { return t.outputs }

// planRoutes gives each rule its fate.
func (t *Table) planRoutes() {
	var order []pipeline.ID
	senders := map[pipeline.ID][]int{}
	// The default comes first: it tends to take the most, and output 0 is the cheapest.
	for _, i := range append([]int{len(t.rules) - 1}, indices(len(t.rules)-1)...) {
		if r := &t.rules[i]; !r.dryRun {
			for _, id := range r.pipelines {
				if senders[id] == nil {
					order = append(order, id)
				}
				senders[id] = append(senders[id], i)
			}
		}
	}
	sets := make([][]int, len(t.rules))
	for _, id := range order {
		same := slices.IndexFunc(t.outputs, func(o []pipeline.ID) bool { return slices.Equal(senders[o[0]], senders[id]) })
		if same >= 0 {
			t.outputs[same] = append(t.outputs[same], id)
			continue
		}
		for _, i := range senders[id] {
			sets[i] = append(sets[i], len(t.outputs))
		}
		t.outputs = append(t.outputs, []pipeline.ID{id})
	}

	t.routes = []route{dropped: {}}
	fates := map[string]fate{}
	for i, set := range sets {
		if t.rules[i].action == Keep {
			set = []int{0}
		}
		if len(set) == 0 {
			continue
		}
		key := fmt.Sprint(set)
		if _, ok := fates[key]; !ok {
			fates[key] = fate(len(t.routes))
			r := route{stays: set[0] == 0, others: set}
			if r.stays {
				r.others = set[1:]
			}
			t.routes = append(t.routes, r)
		}
		t.rules[i].fate = fates[key]
	}
}

func indices(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}
