// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// startSlack allows for the rounding of the boot time to a second, and of a process's start to a tick.
const startSlack = 1100 * time.Millisecond

type flag uint8

const (
	hasStat       flag = iota // its stat has been read at least once
	statFailed                // the last read of its stat failed
	reaped                    // it no longer exists, and the next table will not have it
	excluded                  // include or exclude leaves it out
	notIncluded               // include leaves it out
	alwaysByName              // always::names matches it
	alwaysByUnit              // always::units matches it
	retryClassify             // a read for its name or group blocked, and is repeated in the next scrape

	// These are copied from source.Stat.
	kernel
	exiting
	discardsChildren
	nameCut

	// These make sure that each check of ancestors.go is made at most once in a scrape.
	checkedAsOrphan
	checkedExists
	checkedAsAncestor

	chosen // it has won a seat; set only inside chooseSeats
)

// process is what is kept for every PID. It just fits the allocator's size class of 224 bytes,
// and TestAnUnseatedProcessKeepsAtMost300Bytes fails if it grows much.
type process struct {
	pid, parent int32
	start       uint64
	// newSince is the uptime up to which we know that this PID had no new process in view. If the first read finds an
	// earlier start, the process was hidden or is older than the census. What it has used so far is then no increase.
	newSince   uint64
	clock      uint64 // its CPU clock just before the last read of its stat, or 0 if that is unknown
	lastVisit  uint64 // the value of Census.visits at its last visit
	flags      Set[flag]
	cpuScore   float32 // a moving average of its CPU time, in milliseconds for each scrape
	seat       *seat   // nil if it has none
	key        groupKey
	group      int32 // an index into the groups of this scrape, or noGroup
	threads    uint32
	memory     source.Memory
	memoryHash uint64          // a hash of the memory fields of stat, as they were when memory was read
	unreported source.Counters // the part of total that has not been given to a series yet
	total      source.Counters
	children   source.CPU // the time of the children that it has reaped
	image      uint64     // a hash that changes with its name, and on exec
	name       string
}

// reportable tells whether the process belongs in the report.
func (p *process) reportable() bool {
	const mask = 1<<hasStat | 1<<statFailed | 1<<reaped | 1<<excluded
	return p.flags&mask == 1<<hasStat
}

// always tells whether the process is seated first.
func (p *process) always() bool {
	return p.flags.Has(alwaysByName) || p.flags.Has(alwaysByUnit)
}

// dueEvery is true for a process once in every n scrapes. It spreads the processes evenly over those scrapes.
func (c *Census) dueEvery(p *process, n uint32) bool {
	// The PID is hashed because threads take PIDs too. The workers of a pool may lie exactly 16 apart.
	hash := uint32(p.pid) * 0x9e3779b1 >> 16
	return (hash+c.scrapes)%n == 0
}

func (c *Census) age(p *process) time.Duration {
	return max(0, c.now.Sub(c.started(p)))
}

func (c *Census) young(p *process) bool {
	return c.policy.MinAge > 0 && c.age(p) < c.policy.MinAge
}

func (c *Census) started(p *process) time.Time {
	return c.host.Boot.Add(time.Duration(p.start) * time.Millisecond)
}

// uptime is the time of this scrape on the scale of source.Stat.Start. It errs on the
// early side, so that a process which starts after this scrape never has a lower Start.
func (c *Census) uptime() uint64 {
	return uint64(max(0, c.now.Sub(c.host.Boot)-startSlack).Milliseconds())
}
