// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"sync"
	"sync/atomic"
)

// Sorter applies a table to batches, and reports what its rules did. It is safe for concurrent use.
type Sorter[B Batch] struct {
	shape    *shape[B]
	reporter *reporter
	spare    atomic.Pointer[run[B]] // the pool forgets between two scrapes
	runs     sync.Pool
}

// Result is a batch, sorted.
type Result[B Batch] struct {
	// Items is how many came in.
	Items int64
	// Parts has one batch for each output that gets items, in the order of the outputs.
	Parts []Part[B]
}

// Part is what one output gets. A processor's table has the one output 0.
type Part[B Batch] struct {
	Output int
	Batch  B
	Items  int64
}

// A run is a walk with the tiers and the outputs of one signal.
type run[B Batch] struct {
	*walk
	sort    func(B)
	batches []B // by output; the zero value until it gets an item
	items   []int64
}

// NewSorter takes a table that was compiled for the signal of B.
func NewSorter[B Batch](t *Table, telemetry Telemetry) *Sorter[B] {
	s := &Sorter[B]{shape: shapeOf[B]()}
	s.reporter = newReporter(t, s.shape.signal, telemetry)
	s.runs.New = func() any {
		outputs := max(1, len(t.outputs))
		r := &run[B]{walk: newWalk(t), batches: make([]B, outputs), items: make([]int64, outputs)}
		r.sort = s.shape.stack(r.walk, func(output int) B {
			if r.batches[output] == *new(B) {
				r.batches[output] = s.shape.newBatch()
			}
			return r.batches[output]
		})
		return r
	}
	return s
}

// Sort takes batch apart; the caller must use only the result. If a condition fails
// under error_mode propagate, the result has no parts, and the error names the rule.
//
// A panic in the walk is an error too. pdata's lists have nil elements while items are being removed, so the
// batch can be neither passed on nor offered again: the next component to read it would panic.
// The state of that walk is not used again, so the next batch starts afresh.
func (s *Sorter[B]) Sort(ctx context.Context, batch B) (result Result[B], err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			p := newPanicError("applying the rules", recovered)
			s.reporter.reportPanic(p, "the batch is refused")
			result, err = Result[B]{}, p
		}
	}()
	r := s.spare.Swap(nil)
	if r == nil {
		r = s.runs.Get().(*run[B])
	}
	r.ctx, r.batches[0] = ctx, batch
	r.sort(batch)

	result, err = r.result(), r.refusal
	if s.shape.finish != nil {
		s.shape.finish(batch, result)
	}
	s.reporter.report(ctx, r.walk)

	clear(r.batches)
	clear(r.items)
	r.reset()
	if !s.spare.CompareAndSwap(nil, r) {
		s.runs.Put(r)
	}
	return result, err
}

func (r *run[B]) result() Result[B] {
	var result Result[B]
	for _, i := range r.touched {
		rule, n := &r.table.rules[i], r.counts[i].items
		if rule.dryRun {
			continue
		}
		result.Items += n
		route := &r.table.routes[rule.fate]
		if route.stays {
			r.items[0] += n
		}
		for _, output := range route.others {
			r.items[output] += n
		}
	}
	for output, n := range r.items {
		if n > 0 && r.refusal == nil {
			result.Parts = append(result.Parts, Part[B]{Output: output, Batch: r.batches[output], Items: n})
		}
	}
	return result
}
