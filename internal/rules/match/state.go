// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package match

import "github.com/bulkhead-otel/bulkhead/internal/rules/parse"

// State is what is known about all the items under one element of a batch.
type State struct {
	candidates []candidate // in order, up to the first that is sure to take the items
	indexes    []int32     // those that read a deeper level
	next       parse.Level // the first level with something left to test, or Levels if there is none

	// These two are final once the state is decided.
	rule  int32
	extra bool

	cached *link // where the cache goes on at level next, or nil if this state is not in the cache
}

// Decided reports whether one rule takes all the items, so that nothing deeper needs to be read.
func (s *State) Decided() bool { return s.next == parse.Levels }

// Rule returns the rule that takes the items of a decided state.
func (s *State) Rule() int32 { return s.rule }

// HasDryRunOrFailure reports whether a dry run matched or a condition failed on the way to the rule.
// [Matcher.Outcomes] lists them.
func (s *State) HasDryRunOrFailure() bool { return s.extra }

// A candidate is a clause that has not been ruled out.
type candidate struct {
	order  int32
	clause int32
	status status
}

type status uint8

const (
	// pending means that its terms have held so far.
	pending status = iota
	// mayFail means that a term of an outer level failed. Its terms are tested again as they were written.
	mayFail
	// matched and failed are final. The matcher holds the error of a clause that failed.
	matched
	failed
)

func (s status) final() bool { return s >= matched }

// Outcome is a condition that matched or failed.
type Outcome struct {
	Rule      int32
	Condition int
	DryRun    bool
	// Err is nil if the condition matched.
	Err error
}
