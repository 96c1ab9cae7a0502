// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"cmp"
	"slices"
)

const (
	// minFork is the fewest clauses that are worth a look-up. Fewer are as quick to
	// test in turn, and then a term of a higher level can rule them out first.
	minFork = 4
	// maxForkDepth is the most look-ups on the way to a clause. Building each
	// takes a copy of the clause, so a long run of equalities would cost its square.
	maxForkDepth = 8
)

// A clause is a condition, or one of its alternatives: terms that must all hold.
type clause struct {
	order     int32 // its place among all clauses of the table
	rule      int32
	condition int // its place in the rule
	terms     []*term
	// maySpread allows it to be filed under several keys, which happens at most once.
	maySpread bool
}

// A program is a list of clauses, arranged so that an item meets only those that can match it.
//
// It is a tree. A node holds the clauses whose indexed equalities all hold on the
// way to it, and forks, each of which reads one field and leads to one more node.
type program struct {
	nodes   []node // the first is the root
	forks   []fork
	entries []entry

	root  frame // what is known before the first resource
	trail trail
}

type node struct {
	candidates []candidate // in order
	forks      []int32
}

type fork struct {
	term  *term   // its answers pick among nodes, yes the first
	nodes []int32 // by key
	first int32   // the order of the earliest clause below
}

// An entry is what remains to be tested of a clause at some node.
type entry struct {
	rule      int32
	condition int
	dryRun    bool
	last      level             // where it is decided
	next      [levels + 1]level // from each level, the first at which it has work
	stages    [levels][]*term   // each term is in one
	whole     []*term           // the terms as written, for when a hoisted one fails
}

// An indexer builds the programs of one table.
type indexer struct {
	program *program
	rules   []rule
	memos   int    // slots handed out
	budget  budget // for the clauses that are filed under several keys
}

func (ix *indexer) build(clauses []clause) *program {
	p := &program{}
	ix.program = p
	for i, c := range clauses {
		clauses[i].maySpread = ix.budget.spend(c.spreadBytes())
	}
	ix.node(clauses, resourceLevel, 0)
	p.root = frame{live: p.nodes[0].candidates, forks: p.nodes[0].forks, rule: int32(len(ix.rules) - 1), onward: new(link)}
	if len(p.entries) == 0 {
		p.root.next = levels
	}
	p.trail.room.Store(maxTrailBytes)
	return p
}

// anchors returns the equalities that may be tested ahead of the rest, on fields at or below from.
func (c clause) anchors(from level) []*term {
	var found []*term
	for _, t := range c.terms {
		if t.fallible {
			break
		}
		if t.level >= from && (len(t.keys) == 1 || len(t.keys) > 1 && c.maySpread) {
			found = append(found, t)
		}
	}
	return found
}

// spreadBytes is the cost of the further copies of c, if it is filed under its longest list of keys.
func (c clause) spreadBytes() int {
	keys, terms := 1, 0
	for _, t := range c.terms {
		keys = max(keys, len(t.keys))
		terms += t.size()
	}
	return (keys - 1) * terms * termBytes
}

// node files clauses that come into play at level from, behind depth forks.
func (ix *indexer) node(clauses []clause, from level, depth int) int32 {
	p := ix.program
	self := len(p.nodes)
	p.nodes = append(p.nodes, node{})

	uses := map[*field]int{}
	for _, c := range clauses {
		seen := map[*field]bool{}
		for _, t := range c.anchors(from) {
			if !seen[t.field] {
				seen[t.field] = true
				uses[t.field]++
			}
		}
	}
	var n node
	var fields []*field
	groups := map[*field][]anchored{}
	for _, c := range clauses {
		anchors := slices.DeleteFunc(c.anchors(from), func(t *term) bool { return uses[t.field] < minFork })
		if len(anchors) == 0 || depth == maxForkDepth {
			n.candidates = append(n.candidates, candidate{order: c.order, entry: ix.entry(c, from)})
			continue
		}
		best := slices.MinFunc(anchors, func(a, b *term) int {
			return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(uses[b.field], uses[a.field]), cmp.Compare(a.field.name, b.field.name))
		})
		if groups[best.field] == nil {
			fields = append(fields, best.field)
		}
		c.terms = slices.DeleteFunc(slices.Clone(c.terms), func(t *term) bool { return t == best })
		c.maySpread = c.maySpread && len(best.keys) == 1
		groups[best.field] = append(groups[best.field], anchored{clause: c, keys: best.keys})
	}
	for _, f := range fields {
		n.forks = append(n.forks, ix.fork(f, groups[f], depth))
	}
	p.nodes[self] = n
	return int32(self)
}

// anchored is a clause without one equality, and the keys for which that holds.
type anchored struct {
	clause clause
	keys   []value
}

func (ix *indexer) fork(f *field, group []anchored, depth int) int32 {
	var keys []value
	byKey := map[value][]clause{}
	for _, a := range group {
		for _, key := range a.keys {
			if byKey[key] == nil {
				keys = append(keys, key)
			}
			byKey[key] = append(byKey[key], a.clause)
		}
	}
	k := fork{term: &term{op: opMember, level: f.level, field: f, members: &valueMap{}}, first: group[0].clause.order}
	for i, key := range keys {
		k.term.members.put(key, yes+truth(i))
		k.nodes = append(k.nodes, ix.node(byKey[key], f.level, depth+1))
	}
	ix.program.forks = append(ix.program.forks, k)
	return int32(len(ix.program.forks) - 1)
}

// entry gives each term the highest level at which it can be tested. None moves
// ahead of one that can fail, because OTTL would have met that failure first.
func (ix *indexer) entry(c clause, from level) int32 {
	e := entry{rule: c.rule, condition: c.condition, dryRun: ix.rules[c.rule].dryRun, last: from}
	floor := from
	for _, t := range c.terms {
		stage := max(t.level, floor)
		if t.fallible {
			floor = stage
		}
		e.stages[stage] = append(e.stages[stage], ix.hoist(t, stage))
		e.last = max(e.last, stage)
	}
	if slices.ContainsFunc(c.terms, func(t *term) bool { return t.fallible && t.level < e.last }) {
		for _, t := range c.terms {
			e.whole = append(e.whole, ix.hoist(t, e.last))
		}
	}
	e.next[levels] = levels
	for l := int(levels) - 1; l >= 0; l-- {
		if e.next[l] = e.next[l+1]; len(e.stages[l]) > 0 || level(l) == e.last {
			e.next[l] = level(l)
		}
	}
	ix.program.entries = append(ix.program.entries, e)
	return int32(len(ix.program.entries) - 1)
}

// hoist returns t for use at level at, with each part of a higher level evaluated once for its element.
func (ix *indexer) hoist(t *term, at level) *term {
	if t.level < at {
		m := &term{op: opMemo, level: t.level, slot: ix.memos}
		ix.memos++
		m.args = []*term{ix.hoist(t, t.level)}
		return m
	}
	if len(t.args) == 0 {
		return t
	}
	hoisted := *t
	hoisted.args = make([]*term, len(t.args))
	for i, arg := range t.args {
		hoisted.args[i] = ix.hoist(arg, at)
	}
	return &hoisted
}
