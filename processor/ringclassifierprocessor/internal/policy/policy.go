// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package policy decides which ring a process carries. It knows nothing of the
// Collector or the disk, and reads no clock: all time comes with the sightings,
// so weeks replay in seconds.
//
// There are two kinds of time. A host's timestamps decide all that concerns that
// host alone: usage, leaks, intervals, and who holds a place. They may be wrong,
// late, or come hours at once, so they never touch another host. What hosts
// compete for, which is room in the table, goes by the tick: the collector's own
// clock. An experiment spans hosts, and goes by the median of their timestamps.
package policy

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

const (
	// Overflow is the last ring. It has no budget.
	Overflow = ringstore.Rings - 1
	// Idle is the ring of a process that reaches no threshold.
	Idle = Overflow - 1
	// NoRule is the rule of a process that matches none.
	NoRule = -1
	// NoArm is the arm of a process outside any experiment.
	NoArm = -1

	second = int64(time.Second)
	minute = int64(time.Minute)
	hour   = int64(time.Hour)
)

// Config is a valid configuration. A budget or an interval of zero means none.
type Config struct {
	Rings             Rings
	Budgets           [ringstore.Rings]int
	Rules             []Rule
	NewRing, LeakRing uint8
	MinDwell          time.Duration
	// MinGrowth is the least rise of a floor, in bytes, that can be a leak.
	MinGrowth  float64
	MaxEntries int
	MaxAge     time.Duration
	Experiment *Experiment
}

// Rings holds the settings that an arm can vary.
type Rings [ringstore.Rings]struct {
	MinCores, MinBytes float64
	Interval           time.Duration
}

// Rule is what follows from matching a rule. The caller does the matching.
type Rule struct {
	Name   string
	Ring   uint8
	Budget int
}

// Experiment tries other Rings on shares of the workloads.
type Experiment struct {
	Name     string
	Duration time.Duration
	Arms     []Arm
}

// Arm is one share of an experiment.
type Arm struct {
	Name   string
	Weight int
	Rings  Rings
}

// Sighting is what one resource of one batch says about a process.
type Sighting struct {
	// Identity holds the values of the host, workload and process attributes, each
	// ended by ringstore.LabelSeparator. The first two parts end at the offsets.
	Identity             []byte
	HostEnd, WorkloadEnd int
	Rule                 int
	// Time is zero if no point has a usable timestamp.
	Time int64
	// Ended means that every point is flagged as having no value.
	Ended  bool
	CPU    [ringstore.CPUModes]Reading
	Memory Reading
	// Metrics names the metrics that an interval can drop.
	Metrics []string
	// Source hashes the resource, to tell senders with one identity apart. It is costly, and is seldom called.
	Source func() uint64
	// Batch numbers the batch, and Arrived is when it came, in nanoseconds on the collector's monotonic clock.
	Batch   uint64
	Arrived int64

	// last is the process of the sighting before, which makes a reused Sighting the faster.
	last *process
}

func (s *Sighting) hostKey() uint64     { return xxhash.Sum64(s.Identity[:s.HostEnd]) }
func (s *Sighting) workloadKey() uint64 { return xxhash.Sum64(s.Identity[:s.WorkloadEnd]) }

// Kind says how to read the value of a CPU reading.
type Kind uint8

// The kinds: seconds since the process began, seconds since Start, and cores.
const (
	Cumulative Kind = iota
	Delta
	Gauge
)

// Reading is a finite value that is not negative. At is zero if there is none.
type Reading struct {
	At, Start int64
	Value     float64
	Kind      Kind
}

// Verdict is what to do with a sighting's resource.
type Verdict struct {
	Ring uint8
	// Thin means that the ring's interval drops this scrape.
	Thin bool
	// Suspect means that memory grows by Growth bytes a second. Cleared marks
	// the scrape in which a suspicion ended.
	Suspect, Cleared bool
	Growth           float64
	// Arm indexes the arms of Config.Experiment, or is NoArm.
	Arm int
}

// nameKey is how a record refers to a rule or an arm. It is never zero.
func nameKey(name string) uint32 {
	return max(uint32(xxhash.Sum64String(name)), 1)
}

// mix spreads the bits of x, as the last step of SplitMix64 does.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
