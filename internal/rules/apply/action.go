// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package apply

import (
	"fmt"
	"slices"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
	"github.com/bulkhead-otel/bulkhead/internal/rules/match"
)

// Rule says what becomes of the items that a rule takes. Items that are neither kept nor sent to a pipeline are dropped.
type Rule struct {
	Key errtext.RuleKey
	// Action labels the rule's counters.
	Action    string
	Keep      bool
	Pipelines []pipeline.ID
	DryRun    bool
	ErrorMode ottl.ErrorMode
}

// Table is a table that is ready to be applied. It does not change, and is safe for concurrent use.
type Table struct {
	items, events *match.Program // events is nil without conditions on span events
	rules         []Rule         // the last is the default
	destinations  []destination  // by rule
	routes        []route        // by destination
	outputs       [][]pipeline.ID
}

// A destination is where an element of a batch goes: an index into the table's routes, or mixed.
type destination int32

const (
	mixed   destination = -1 // The items of a container go to different places.
	dropped destination = 0
	kept    destination = 1 // This is the only other one in a table with one output.
)

// A route is a set of outputs. Output 0 is the incoming batch itself, so what goes there stays where it is.
type route struct {
	stays  bool
	others []int
}

// NewTable takes the programs that were compiled from rules, of which the last is the default.
func NewTable(items, events *match.Program, rules []Rule) *Table {
	t := &Table{items: items, events: events, rules: rules, routes: []route{dropped: {}}}
	known := map[string]destination{}
	for i, outputs := range t.groupPipelines() {
		if rules[i].Keep {
			outputs = []int{0}
		}
		if len(outputs) == 0 {
			t.destinations = append(t.destinations, dropped)
			continue
		}
		key := fmt.Sprint(outputs)
		if _, ok := known[key]; !ok {
			known[key] = destination(len(t.routes))
			t.routes = append(t.routes, newRoute(outputs))
		}
		t.destinations = append(t.destinations, known[key])
	}
	return t
}

func newRoute(outputs []int) route {
	if outputs[0] == 0 {
		return route{stays: true, others: outputs[1:]}
	}
	return route{others: outputs}
}

// Outputs lists the pipelines of each output.
func (t *Table) Outputs() [][]pipeline.ID { return t.outputs }

// groupPipelines makes one output of the pipelines that always get the same items, so that they
// can share one batch. It fills in t.outputs, and returns the outputs of each rule in ascending order.
func (t *Table) groupPipelines() [][]int {
	var order []pipeline.ID
	senders := map[pipeline.ID][]int{}
	addSender := func(rule int) {
		if t.rules[rule].DryRun {
			return
		}
		for _, id := range t.rules[rule].Pipelines {
			if senders[id] == nil {
				order = append(order, id)
			}
			senders[id] = append(senders[id], rule)
		}
	}
	// The default comes first, because it tends to take the most items and output 0 is the cheapest.
	defaultRule := len(t.rules) - 1
	addSender(defaultRule)
	for rule := range defaultRule {
		addSender(rule)
	}

	outputsByRule := make([][]int, len(t.rules))
	for _, id := range order {
		same := slices.IndexFunc(t.outputs, func(o []pipeline.ID) bool { return slices.Equal(senders[o[0]], senders[id]) })
		if same >= 0 {
			t.outputs[same] = append(t.outputs[same], id)
			continue
		}
		for _, rule := range senders[id] {
			outputsByRule[rule] = append(outputsByRule[rule], len(t.outputs))
		}
		t.outputs = append(t.outputs, []pipeline.ID{id})
	}
	return outputsByRule
}

// take is where a rule acts. It counts n items whose state is decided, and returns their destination.
//
// All the items of a rule have one destination, and three other places rely on that: walk.takeAll passes a whole
// container at once unless visitAll is set, worker.result works out the size of each output from the counts by rule,
// and eventFilter.filter skips the spans of a rule that drops. An action that decides item by item must change them too.
func (w *walk) take(s *match.State, n int) destination {
	rule := s.Rule()
	w.count(rule).Items += int64(n)
	if s.HasDryRunOrFailure() {
		w.countOutcomes(&w.items, s, int64(n), rule+1)
	}
	return w.table.destinations[rule]
}
