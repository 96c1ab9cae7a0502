// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/redact"
)

// Policy says what to report.
type Policy struct {
	MaxProcesses, MaxGroups int
	// GroupBy may hold Name, Owner, Unit, Container and Pod.
	GroupBy []Label
	// A nil matcher is not consulted.
	Include, Exclude, AlwaysNames, AlwaysUnits func(string) bool
	// MinAge is how old a process must be to have a seat, or to be the reason for a rollup. A match of Always has a seat at any age.
	MinAge time.Duration

	// Labels and Values are those of single processes. Nothing else is read for them.
	Labels Set[Label]
	Values Set[Value]

	Redactor   redact.Redactor
	MaxCommand int
}

// Set is a set of labels or of values.
type Set[T ~uint8] uint32

// SetOf returns the set of its arguments.
func SetOf[T ~uint8](members ...T) Set[T] {
	var s Set[T]
	for _, m := range members {
		s.Put(m, true)
	}
	return s
}

// Has tells whether m is a member.
func (s Set[T]) Has(m T) bool { return s&(1<<m) != 0 }

// Put adds m or removes it.
func (s *Set[T]) Put(m T, member bool) {
	if *s &^= 1 << m; member {
		*s |= 1 << m
	}
}
