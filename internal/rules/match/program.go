// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package match

import "github.com/bulkhead-otel/bulkhead/internal/rules/parse"

// Node describes a part of a program: the clauses that come into play together, and the indexes that lead to more.
type Node struct {
	Clauses []Clause // sorted by Order
	Indexes []Index
}

// Index reads one field, and brings into play the node of the key that the field equals.
type Index struct {
	Field *Field
	Keys  []Value
	Nodes []Node // one for each key
	// First is the smallest Order of the clauses in Nodes and behind them.
	First int32
}

// Clause is a list of terms that must all hold. It stands for a condition, or for one of a condition's alternatives.
type Clause struct {
	// Order is its place among all the clauses of the program. The first that holds takes the item.
	Order     int32
	Rule      int32
	Condition int // its place in the rule
	DryRun    bool
	// Terms holds each term under the level at which it is tested, and Last is the level that decides the clause.
	Terms [parse.Levels][]*Term
	Last  parse.Level
	// AsWritten holds all the terms in the user's order, for use at level Last. It is needed only if
	// a term of an outer level can fail: that failure counts only if OTTL would have reached the term.
	AsWritten []*Term
}

// Program is the clauses of a table, arranged so that an item meets only those that can match it.
// It is safe for concurrent use.
//
// It holds a tree of [Node] in flat lists, so that a [State] refers to its parts by number and has few pointers.
type Program struct {
	clauses []clause
	indexes []index
	memos   int

	start     State // what is known before the first resource
	unmatched State // of items that take the default without a test
	cache     decisionCache
}

type node struct {
	candidates []candidate
	indexes    []int32
}

type index struct {
	term  *Term  // Its answer, counted from Yes, picks one of nodes.
	nodes []node // by key
	first int32
}

type clause struct {
	Clause
	// next gives, for each level, the first level from there on at which the clause has something to do.
	next [parse.Levels + 1]parse.Level
}

// NewProgram takes the rule for items that no clause takes, and a number above the slot of every [Memo].
func NewProgram(root Node, defaultRule int32, memos int) *Program {
	p := &Program{memos: memos, unmatched: State{next: parse.Levels, rule: defaultRule}}
	n := p.addNode(root)
	p.start = State{candidates: n.candidates, indexes: n.indexes, rule: defaultRule, cached: new(link)}
	if len(p.clauses) == 0 {
		p.start = p.unmatched
	}
	p.LimitCache(MaxCacheBytes)
	return p
}

// Start returns the state to give to [Matcher.Step] for a resource.
func (p *Program) Start() *State { return &p.start }

// Unmatched returns a state that gives every item to the default rule.
func (p *Program) Unmatched() *State { return &p.unmatched }

func (p *Program) addNode(from Node) node {
	var n node
	for _, c := range from.Clauses {
		n.candidates = append(n.candidates, candidate{order: c.Order, clause: p.addClause(c)})
	}
	for _, ix := range from.Indexes {
		n.indexes = append(n.indexes, p.addIndex(ix))
	}
	return n
}

func (p *Program) addIndex(from Index) int32 {
	ix := index{term: &Term{op: opMember, level: from.Field.Level, field: from.Field, members: &valueMap{}}, first: from.First}
	for i, key := range from.Keys {
		ix.term.members.put(key, Yes+Answer(i))
		ix.nodes = append(ix.nodes, p.addNode(from.Nodes[i]))
	}
	p.indexes = append(p.indexes, ix)
	return int32(len(p.indexes) - 1)
}

func (p *Program) addClause(from Clause) int32 {
	c := clause{Clause: from}
	c.next[parse.Levels] = parse.Levels
	for l := int(parse.Levels) - 1; l >= 0; l-- {
		c.next[l] = c.next[l+1]
		if len(c.Terms[l]) > 0 || parse.Level(l) == c.Last {
			c.next[l] = parse.Level(l)
		}
	}
	p.clauses = append(p.clauses, c)
	return int32(len(p.clauses) - 1)
}
