// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

// A candidate is a clause that may still take an item.
type candidate struct {
	order int32
	entry int32
	state state
}

type state uint8

const (
	pending state = iota
	unsure        // a hoisted term failed, which counts only if OTTL would have reached it
	matched
	broken // it failed; the matcher holds the error
)

// A frame is what is known about all the items under one element.
type frame struct {
	live  []candidate // in order, up to the first that is sure to take the items
	forks []int32     // those that read a lower level
	next  level       // the first level with work to do; levels when the frame is settled

	// These hold once the frame is settled.
	rule  int32 // which takes the items
	noted bool  // live holds a dry run that matched, or a failure

	onward *link // the first question at level next; nil unless the frame is on the trail
}

func (f *frame) settled() bool { return f.next == levels }

// A matcher runs a program down the levels of a batch. It serves one goroutine.
type matcher struct {
	*program
	cursor   *cursor
	frames   [levels]frame
	failures []error // by entry

	merged [2][]candidate // written in turn, so that one can be read
	turn   int

	// The questions of this call of narrow. Those from asked on were answered before it began.
	path  []exchange
	asked int
}

func (m *matcher) init(p *program, c *cursor) {
	*m = matcher{program: p, cursor: c, failures: make([]error, len(p.entries))}
}

// step narrows above to the element that the cursor has entered at level l.
// The result holds until the next step at that level.
func (m *matcher) step(l level, above *frame) *frame {
	if above.next > l {
		return above
	}
	return m.follow(above)
}

// ask is the only way in which narrow looks at the data. The term has that many answers besides no.
func (m *matcher) ask(t *term, answers int) truth {
	if m.asked == len(m.path) {
		m.path = append(m.path, exchange{term: t, answers: answers, answer: t.eval(m.cursor)})
	}
	m.asked++
	return m.path[m.asked-1].answer
}

func (m *matcher) all(terms []*term) truth {
	for _, t := range terms {
		if r := m.ask(t, 1); r != yes {
			return r
		}
	}
	return yes
}

// narrow works a step out from the clauses.
func (m *matcher) narrow(above *frame) *frame {
	l := above.next
	f := &m.frames[l]
	f.forks = f.forks[:0]
	candidates := above.live
	if len(above.forks) > 0 {
		candidates = m.branch(l, f, above.forks, candidates)
	}

	live, next, rule, noted := f.live[:0], levels, m.root.rule, false
	end, counted := int32(1<<31-1), int32(-1)
	for _, c := range candidates {
		e := &m.entries[c.entry]
		if e.rule == counted {
			continue
		}
		if c.state < matched && e.next[l] == l {
			r := yes
			if c.state == pending {
				r = m.all(e.stages[l])
			} else if l == e.last {
				r = m.all(e.whole)
			}
			switch {
			case r == no:
				continue
			case r == failed && l < e.last:
				c.state = unsure
			case r == failed:
				c.state, m.failures[c.entry] = broken, m.cursor.failure
			case l == e.last:
				c.state = matched
			}
		}
		live = append(live, c)
		if c.state < matched {
			next = min(next, e.next[l+1])
			continue
		}
		if c.state == matched && !e.dryRun {
			rule, end = e.rule, c.order
			break
		}
		if noted = true; c.state == matched {
			counted = e.rule // a dry run counts an item once
		}
	}

	open := f.forks[:0]
	for _, k := range f.forks {
		if fork := &m.forks[k]; fork.first < end {
			open = append(open, k)
			next = min(next, fork.term.level)
		}
	}
	f.live, f.forks, f.next, f.rule, f.noted = live, open, next, rule, noted
	return f
}

// branch follows the forks of level l, and adds the clauses behind them to candidates.
// It leaves the forks of lower levels in f.
func (m *matcher) branch(l level, f *frame, forks []int32, candidates []candidate) []candidate {
	for _, k := range forks {
		fork := &m.forks[k]
		if fork.term.level > l {
			f.forks = append(f.forks, k)
			continue
		}
		answer := m.ask(fork.term, len(fork.nodes))
		if answer == no {
			continue
		}
		n := &m.nodes[fork.nodes[answer-yes]]
		if len(candidates) == 0 {
			candidates = n.candidates
		} else if len(n.candidates) > 0 {
			candidates = m.merge(candidates, n.candidates)
		}
		if len(n.forks) > 0 {
			candidates = m.branch(l, f, n.forks, candidates)
		}
	}
	return candidates
}

func (m *matcher) merge(a, b []candidate) []candidate {
	m.turn ^= 1
	out := m.merged[m.turn][:0]
	for len(a) > 0 && len(b) > 0 {
		if a[0].order < b[0].order {
			out, a = append(out, a[0]), a[1:]
		} else {
			out, b = append(out, b[0]), b[1:]
		}
	}
	m.merged[m.turn] = append(append(out, a...), b...)
	return m.merged[m.turn]
}
