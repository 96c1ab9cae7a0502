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
	// Each of these tells whether a name or a unit is on a list. It is nil if the list is empty.
	Include, Exclude, AlwaysNames, AlwaysUnits func(string) bool
	// MinAge is how old a process must be to get a seat, or to begin or keep a rollup.
	// A process that AlwaysNames or AlwaysUnits matches can get a seat at any age.
	MinAge time.Duration

	// Labels and Values say what to read for a seat. The values that come with its stat are reported in any case.
	Labels Set[Label]
	Values Set[Value]

	Redactor   redact.Redactor
	MaxCommand int // the most bytes in the Command and CommandLine labels
}

// Set is a set of up to 32 small constants, such as labels or values.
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
	*s &^= 1 << m
	if member {
		*s |= 1 << m
	}
}
