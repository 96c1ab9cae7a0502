// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"fmt"
	"slices"
	"strings"
)

// maxSubsets bounds the search for an earlier clause that has some of a clause's terms.
const maxSubsets = 6

// A shadow knows which clauses take items before later ones can. It finds only
// the plain cases, and never calls a rule unreachable that an item could reach.
type shadow struct {
	takers map[shadowKey]string // the first rule with exactly these terms
}

type shadowKey struct {
	events bool
	terms  string
}

// review returns a warning if no item can match r, and adds r to the shadow.
func (s *shadow) review(r *rule) string {
	var own []shadowKey
	var earlier []string
	reachable := false
	for _, c := range r.conditions {
		events := c.context == eventContext
		for _, part := range splitAlternatives(c.root) {
			if part.impure {
				reachable = true
				continue
			}
			for _, ids := range readings(part) {
				own = append(own, shadowKey{events, strings.Join(ids, "\x00")})
				name, ok := s.taker(ids, events)
				if ok && !slices.Contains(earlier, name) {
					earlier = append(earlier, name)
				}
				reachable = reachable || !ok
			}
		}
	}
	for _, key := range own {
		if _, taken := s.takers[key]; !taken && !r.dryRun {
			s.takers[key] = r.name
		}
	}
	switch {
	case reachable:
		return ""
	case len(earlier) == 0:
		return "its conditions can never hold"
	case len(earlier) == 1:
		return fmt.Sprintf("the earlier rule %q takes everything that it matches", earlier[0])
	}
	return fmt.Sprintf("earlier rules, %q among them, take everything that it matches", earlier[0])
}

// readings returns the sorted ids of a clause's terms: once for each key if it is
// only a list of keys, and not at all if it wants one field to have two values.
func readings(part *term) [][]string {
	// A table has one field for each path. Its address stands for it, as its name may be long and would be repeated for each key.
	keyID := func(f *field, key value) string { return fmt.Sprintf("%p %d %q", f, key.kind, key) }
	if part.keys != nil {
		var each [][]string
		for _, key := range part.keys {
			each = append(each, []string{keyID(part.field, key)})
		}
		return each
	}
	var ids []string
	wanted := map[*field]value{}
	for _, t := range part.operands(opAnd) {
		if len(t.keys) != 1 {
			ids = append(ids, t.id)
			continue
		}
		if key, ok := wanted[t.field]; ok && key != t.keys[0] {
			return nil
		}
		wanted[t.field] = t.keys[0]
		ids = append(ids, keyID(t.field, t.keys[0]))
	}
	slices.Sort(ids)
	return [][]string{slices.Compact(ids)}
}

// taker finds a rule with a clause whose terms are all among ids.
func (s *shadow) taker(ids []string, events bool) (string, bool) {
	subsets := []string{strings.Join(ids, "\x00")}
	head := ids[:min(len(ids), maxSubsets)]
	for mask := range 1 << len(head) {
		var subset []string
		for i, id := range head {
			if mask&(1<<i) != 0 {
				subset = append(subset, id)
			}
		}
		subsets = append(subsets, strings.Join(subset, "\x00"))
	}
	for _, terms := range subsets {
		// A rule that takes a span settles its events too.
		for _, key := range []shadowKey{{false, terms}, {events, terms}} {
			if name, ok := s.takers[key]; ok {
				return name, true
			}
		}
	}
	return "", false
}
