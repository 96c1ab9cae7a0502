// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// maxTrailBytes bounds the trail of one program. A new combination of answers takes a few hundred bytes.
const maxTrailBytes = 4 << 20

// A trail remembers the steps that a program has worked out, as a tree of questions.
//
// What narrow asks next, and the frame that it ends with, depend only on the answers so far.
// So an element that answers as an earlier one did needs no list of clauses: it follows the
// links. The tree holds answers and never values, so data of high cardinality does not grow it.
// All goroutines share it, and read it without a lock.
type trail struct {
	mu   sync.Mutex   // guards growth
	room atomic.Int64 // in bytes; negative once something has not fitted
}

type link = atomic.Pointer[question]

// A question is a node of the trail. One without a term is a leaf, and has the frame.
type question struct {
	term  *term
	field *field // the term's, unless the question before has read it
	next  []link // by answer
	frame *frame

	parent *question
	after  truth // the parent's answer that leads here
}

// An exchange is a term that was evaluated.
type exchange struct {
	term    *term
	answers int
	answer  truth
}

// follow takes a step along the trail, as far as that goes.
func (m *matcher) follow(above *frame) *frame {
	var (
		last   *question
		answer truth
		v      value
	)
	for at := above.onward; at != nil; at = &last.next[answer] {
		q := at.Load()
		if q == nil {
			break
		}
		t := q.term
		if t == nil {
			return q.frame
		}
		if last = q; q.field != nil {
			v = q.field.read(m.cursor)
		}
		switch {
		case t.op == opEqualText: // the two commonest, without a call
			answer = truthOf(v.text == t.literal.text && v.kind == kindString)
		case t.op == opCompare && v.kind == kindInt && t.literal.kind == kindInt:
			answer = truthOf(order(v.bits, t.literal.bits)&t.accepted != 0)
		case t.field != nil:
			answer = t.test(v, m.cursor)
		case t.op == opOTTL:
			last, answer = followOTTL(q, m.cursor)
		default:
			answer = t.eval(m.cursor)
		}
		if answer == failed {
			break
		}
	}
	return m.explore(above, last, answer)
}

// followOTTL asks a run of questions that are left to OTTL, under one defer.
func followOTTL(first *question, c *cursor) (last *question, answer truth) {
	defer c.catch(&answer)
	for last = first; ; {
		if answer = last.term.ottl.eval(c); answer == failed {
			return last, answer
		}
		q := last.next[answer].Load()
		if q == nil || q.term == nil || q.term.op != opOTTL {
			return last, answer
		}
		last = q
	}
}

// explore finishes a step that left the trail after last. No term is evaluated twice.
func (m *matcher) explore(above *frame, last *question, answer truth) *frame {
	m.path, m.asked = m.path[:0], 0
	for q := last; q != nil; q, answer = q.parent, q.after {
		m.path = append(m.path, exchange{term: q.term, answers: len(q.next) - 1, answer: answer})
	}
	slices.Reverse(m.path)
	f := m.narrow(above)
	// The error of a failure belongs to one element, so that step is not remembered.
	if above.onward == nil || m.trail.full() || slices.ContainsFunc(m.path, func(e exchange) bool { return e.answer == failed }) {
		return f
	}
	return m.trail.extend(above.onward, m.path, f)
}

func (t *trail) full() bool { return t.room.Load() < 0 }

// extend adds path, and a copy of f at its end. It returns that copy, or f if there is no room.
func (t *trail) extend(at *link, path []exchange, f *frame) *frame {
	t.mu.Lock()
	defer t.mu.Unlock()
	fits := func(more uintptr) bool { return t.room.Add(-int64(unsafe.Sizeof(question{})+more)) >= 0 }
	var (
		parent *question
		after  truth
		held   *field // whose value follow has at hand
	)
	for _, e := range path {
		if at.Load() == nil {
			if !fits(uintptr(e.answers+1) * unsafe.Sizeof(link{})) {
				return f
			}
			q := &question{term: e.term, next: make([]link, e.answers+1), parent: parent, after: after}
			if e.term.field != held {
				q.field = e.term.field
			}
			at.Store(q)
		}
		if e.term.field != nil {
			held = e.term.field
		}
		parent, after = at.Load(), e.answer
		at = &parent.next[after]
	}
	if at.Load() == nil {
		if !fits(unsafe.Sizeof(*f) + uintptr(len(f.live)+len(f.forks))*unsafe.Sizeof(candidate{})) {
			return f
		}
		kept := *f
		kept.live, kept.forks, kept.onward = slices.Clone(f.live), slices.Clone(f.forks), new(link)
		at.Store(&question{frame: &kept})
	}
	return at.Load().frame
}
