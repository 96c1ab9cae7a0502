// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package compile

import (
	"cmp"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/rules/match"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

const (
	// minIndexed is the fewest clauses that are worth an index. Fewer are as quick to
	// test in turn, and then a term of an outer level can rule them out first.
	minIndexed = 4
	// maxIndexDepth is the most indexes on the way to a clause. Each of them takes a copy of the clause,
	// so without a limit the cost of a long run of equalities would grow with the square of its length.
	maxIndexDepth = 8
)

// A clause is a condition, or one of its alternatives: terms that must all hold.
type clause struct {
	order     int32 // its place among all clauses of the program
	rule      int32
	condition int // its place in the rule
	dryRun    bool
	terms     []*Term
	// mayCopy allows the clause to be filed under each key of a list. That happens for at most one of its lists.
	mayCopy bool
}

// An indexer builds the programs of one table.
type indexer struct {
	defaultRule int32
	budget      budget // for the clauses that are filed under several keys
	hoister     hoister
}

func (ix *indexer) program(clauses []clause) *match.Program {
	for i, c := range clauses {
		clauses[i].mayCopy = ix.budget.spend(c.copyBytes())
	}
	root := ix.node(clauses, parse.ResourceLevel, 0)
	return match.NewProgram(root, ix.defaultRule, ix.hoister.memos)
}

// equalities returns the terms under which c can be indexed, on fields of level from or deeper.
// An index tests its term before all others, so it cannot take one that follows a term that may fail.
func (c clause) equalities(from parse.Level) []*Term {
	var found []*Term
	for _, t := range c.terms {
		if t.mayFail {
			break
		}
		if t.Level >= from && (len(t.Keys) == 1 || len(t.Keys) > 1 && c.mayCopy) {
			found = append(found, t)
		}
	}
	return found
}

// copyBytes is the cost of the further copies of c, if it is filed under its longest list of keys.
func (c clause) copyBytes() int {
	keys := 1
	terms := 0
	for _, t := range c.terms {
		keys = max(keys, len(t.Keys))
		terms += t.size()
	}
	return (keys - 1) * terms * termBytes
}

// A keyedClause is a clause with one equality taken out, and the keys for which that equality holds.
type keyedClause struct {
	clause clause
	keys   []match.Value
}

// node arranges the clauses that come into play at level from, after depth indexes.
func (ix *indexer) node(clauses []clause, from parse.Level, depth int) match.Node {
	uses := countUses(clauses, from)
	var n match.Node
	var fields []*match.Field
	groups := map[*match.Field][]keyedClause{}
	for _, c := range clauses {
		choices := slices.DeleteFunc(c.equalities(from), func(t *Term) bool { return uses[t.Field] < minIndexed })
		if len(choices) == 0 || depth == maxIndexDepth {
			n.Clauses = append(n.Clauses, ix.hoister.clause(c, from))
			continue
		}
		// The outermost field is the best, and among those the one that most clauses compare.
		best := slices.MinFunc(choices, func(a, b *Term) int {
			return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(uses[b.Field], uses[a.Field]), cmp.Compare(a.Field.Name, b.Field.Name))
		})
		if groups[best.Field] == nil {
			fields = append(fields, best.Field)
		}
		c.terms = slices.DeleteFunc(slices.Clone(c.terms), func(t *Term) bool { return t == best })
		c.mayCopy = c.mayCopy && len(best.Keys) == 1
		groups[best.Field] = append(groups[best.Field], keyedClause{clause: c, keys: best.Keys})
	}
	for _, f := range fields {
		n.Indexes = append(n.Indexes, ix.index(f, groups[f], depth))
	}
	return n
}

// countUses returns, for each field, how many of the clauses could be indexed by it.
func countUses(clauses []clause, from parse.Level) map[*match.Field]int {
	uses := map[*match.Field]int{}
	for _, c := range clauses {
		seen := map[*match.Field]bool{}
		for _, t := range c.equalities(from) {
			if !seen[t.Field] {
				seen[t.Field] = true
				uses[t.Field]++
			}
		}
	}
	return uses
}

func (ix *indexer) index(f *match.Field, group []keyedClause, depth int) match.Index {
	index := match.Index{Field: f, First: group[0].clause.order}
	byKey := map[match.Value][]clause{}
	for _, member := range group {
		for _, key := range member.keys {
			if byKey[key] == nil {
				index.Keys = append(index.Keys, key)
			}
			byKey[key] = append(byKey[key], member.clause)
		}
	}
	for _, key := range index.Keys {
		index.Nodes = append(index.Nodes, ix.node(byKey[key], f.Level, depth+1))
	}
	return index
}
