// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package census

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"io/fs"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	// Rotation is the number of scrapes in which the memory and the group of every process are read afresh, even if it has not run.
	Rotation = 16
	// statRotation is the same for its stat. That read is only a safeguard, as statDue and recheck cover the known changes to a sleeper.
	statRotation = 4 * Rotation
	// minLooks is the progress that a scan makes however late it is.
	minLooks = 64
	// probesPerEntry is how many unused PIDs can be asked about for the cost of listing one process.
	probesPerEntry = 4
	// startSlack allows for the rounding of the boot time to a second, and of a process's start to a tick.
	startSlack = 1100 * time.Millisecond
)

type flag uint8

const (
	known        flag = iota // its stat has been read
	failed                   // the last read of its stat failed
	gone                     // it has been reaped
	kernel                   // see source.Stat
	exiting                  // see source.Stat
	discards                 // see source.Stat
	nameCut                  // see source.Stat
	excluded                 // by include or exclude
	outside                  // by include
	alwaysByName             // it is seated first
	alwaysByUnit             // it is seated first
	unsettled                // its name or group could not be read, and is tried again
	reread                   // in this scrape, because its parent is gone
	probed                   // in this scrape, because its parent has credit
	consulted                // in this scrape, because it is an ancestor
	chosen                   // in this scrape, for a seat
)

// process is what is kept for every PID. It fills the 224-byte size class:
// TestAnUnseatedProcessKeepsAtMost300Bytes guards that.
type process struct {
	pid, parent int32
	start       uint64
	newSince    uint64 // a process with this PID that started earlier is not new: what it used before its first read is no increase
	clock       uint64 // as it was just before the last read
	looked      uint64 // see Census.looks
	flags       Set[flag]
	score       float32 // recent CPU, in milliseconds a scrape
	seat        *seat
	key         groupKey
	group       int32 // an index, in this scrape
	threads     uint32
	memory      source.Memory
	memoryHash  uint64          // of what stat said when memory was read
	gain        source.Counters // the part of total that no series has yet
	total       source.Counters
	children    source.CPU
	image       uint64 // changes with its name and on exec
	name        string
}

// counts tells whether the process belongs in the report.
func (p *process) counts() bool {
	const mask = 1<<known | 1<<failed | 1<<gone | 1<<excluded
	return p.flags&mask == 1<<known
}

// always tells whether the process is seated first.
func (p *process) always() bool {
	return p.flags.Has(alwaysByName) || p.flags.Has(alwaysByUnit)
}

// turn tells whether this scrape is the process's one in every n.
func (c *Census) turn(p *process, n uint32) bool {
	// Scrambled, because PIDs come in strides: each of a pool's workers may have 16 threads.
	return (uint32(p.pid)*0x9e3779b1>>16+c.scrapes)%n == 0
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

// uptime is the time of this scrape on the scale of source.Stat.Start. A process that starts later has no lower Start.
func (c *Census) uptime() uint64 {
	return uint64(max(0, c.now.Sub(c.host.Boot)-startSlack).Milliseconds())
}

// gather sets c.pids to all live PIDs, and perhaps some that have exited. It lists
// them once in a rotation, which finds a process that the search for births missed.
func (c *Census) gather() (listed bool, err error) {
	c.pids = c.pids[:0]
	for _, p := range c.table {
		if !p.flags.Has(gone) {
			c.pids = append(c.pids, p.pid)
		}
	}
	var sure bool
	c.pids, sure = c.source.Births(c.pids, probesPerEntry*len(c.pids))
	if sure && c.whole && c.scrapes%Rotation != 0 {
		return false, nil
	}
	return true, c.list()
}

func (c *Census) list() (err error) {
	c.pids, err = c.source.List(c.pids[:0])
	c.whole = err == nil
	return err
}

// merge makes the table match the listed PIDs.
func (c *Census) merge() {
	slices.Sort(c.pids)
	old, next := c.table, c.spare[:0]
	for _, pid := range slices.Compact(c.pids) {
		for ; len(old) > 0 && (old[0].pid < pid || old[0].flags.Has(gone)); old = old[1:] {
			c.bury(old[0])
		}
		if len(old) > 0 && old[0].pid == pid {
			next, old = append(next, old[0]), old[1:]
			continue
		}
		// A process that is older than the last list was hidden from it, as hidepid can do.
		next = append(next, &process{pid: pid, newSince: c.listedAt})
	}
	for _, p := range old {
		c.bury(p)
	}
	clear(c.table)
	c.table, c.spare = next, c.table
	if cap(c.pids) > 4*len(c.pids) { // Give back what a fork bomb took.
		c.table, c.spare, c.pids = slices.Clone(c.table), nil, nil
	}
}

func (c *Census) search(pid int32) (int, bool) {
	return slices.BinarySearchFunc(c.table, pid, func(p *process, pid int32) int { return cmp.Compare(p.pid, pid) })
}

// scan is the cheap look at everything. Seats are looked at even after ctx has ended.
func (c *Census) scan(ctx context.Context) {
	i, _ := c.search(c.resume)
	c.resume = 0
	for n := range c.table {
		if i == len(c.table) {
			i = 0
		}
		p := c.table[i]
		if n >= minLooks && !c.report.TimedOut && ctx.Err() != nil {
			c.report.TimedOut, c.resume = true, p.pid
		}
		if !c.report.TimedOut || p.seat != nil {
			c.look(i)
		}
		i++
	}
}

// look reads a process, unless its clock shows that it has not run.
func (c *Census) look(i int) {
	p := c.table[i]
	// The clock comes first: if the process runs after it, the next scrape sees that.
	clock := c.source.Clock(p.pid)
	ran := clock == 0 || clock != p.clock
	if ran || c.statDue(p) {
		c.read(i, clock)
		return
	}
	c.looks++
	p.looked = c.looks
	if !c.turn(p, Rotation) || p.flags.Has(excluded) || p.flags.Has(exiting) {
		c.report.SkippedReads++
		return
	}
	// The kernel can reclaim the memory of a sleeping process, and others can move it to another cgroup.
	c.readMemory(p)
	c.assignGroup(p)
}

// statDue tells whether the stat of a process that has not run must be read in this scrape.
func (c *Census) statDue(p *process) bool {
	switch {
	case p.flags.Has(unsettled):
		return true
	case !c.turn(p, Rotation):
		return false
	}
	// Nothing shows when a hidden parent exits and the process gets a new one.
	parentHidden := p.parent != 0 && c.ancestor(p.parent) == nil
	// The rest of a cut name can appear later, when the process sets its title.
	return parentHidden || p.flags.Has(nameCut) || c.turn(p, statRotation)
}

var hashSeed = maphash.MakeSeed()

func (c *Census) read(i int, clock uint64) {
	p, stat := c.table[i], &c.stat
	if err := c.source.Stat(p.pid, stat); !c.succeeded(p, "stat", err) {
		p.clock = 0
		p.flags.Put(failed, true)
		if errors.Is(err, source.ErrGone) {
			c.bury(p)
		}
		// With hidepid=1 a hidden process is listed, but cannot be read.
		if errors.Is(err, fs.ErrPermission) {
			p.newSince = c.uptime()
		}
		return
	}
	if p.flags.Has(known) && p.start != stat.Start { // The PID was reused.
		c.bury(p)
		p = &process{pid: p.pid, newSince: p.newSince}
		c.table[i] = p
	}
	first := !p.flags.Has(known)
	if !first && p.parent != stat.Parent {
		c.ledger.noteAdoption(p)
	}
	c.looks++
	p.looked, p.clock = c.looks, clock
	p.start, p.parent, p.threads = stat.Start, stat.Parent, stat.Threads
	p.flags.Put(known, true)
	p.flags.Put(failed, false)
	p.flags.Put(kernel, stat.Kernel)
	p.flags.Put(exiting, stat.Exiting)
	p.flags.Put(discards, stat.DiscardsChildren)
	p.flags.Put(nameCut, stat.NameCut)
	if stat.Exiting {
		c.ledger.noteExit(p.pid)
	}

	// Where the system hides an exec, a page fault is the only sign of one.
	mayHaveExeced := stat.Image == 0 && stat.Counters.MinorFaults > p.total.MinorFaults
	if mayHaveExeced && p.seat != nil && !p.seat.titled {
		p.seat.outdated = true
	}

	if first && p.start < p.newSince {
		p.total, p.children = stat.Counters, stat.Children
		p.score = c.firstScore(p)
	} else {
		c.count(p, stat)
	}
	p.newSince = p.start // Whatever takes this PID next is new, unless it is found hidden.

	image := stat.Image ^ maphash.Bytes(hashSeed, stat.Name)
	changed := first || image != p.image
	due := changed || p.flags.Has(unsettled) || c.turn(p, Rotation) || (mayHaveExeced && stat.NameCut)
	// An exiting process has lost its executable and its arguments, so it keeps the name it had.
	if first || (due && !stat.Exiting) {
		p.image = image
		c.classify(p, stat, changed)
	}
	c.updateMemory(p, stat)
}

// updateMemory follows a read of stat, whose resident memory is an estimate that can be a tenth too low for a small process.
// The exact figure costs a second read, which is saved while stat shows no sign of a change. See BenchmarkRealProcesses.
func (c *Census) updateMemory(p *process, stat *source.Stat) {
	signs := [...]uint64{stat.Memory.Resident, stat.Memory.Virtual, stat.Counters.MinorFaults, stat.Counters.MajorFaults}
	hash := maphash.Comparable(hashSeed, signs)
	if hash == p.memoryHash && !c.turn(p, Rotation) {
		return
	}
	p.memory, p.memoryHash = stat.Memory, 0
	if !p.flags.Has(excluded) && c.readMemory(p) {
		p.memoryHash = hash
	}
}

// readMemory reads the exact memory of a process, and tells whether it could.
func (c *Census) readMemory(p *process) bool {
	if p.flags.Has(kernel) || p.flags.Has(exiting) {
		return true // It has none.
	}
	memory, err := c.source.Memory(p.pid)
	if !c.succeeded(p, "statm", err) {
		return false
	}
	p.memory = memory
	return true
}

// count books the increases since the last read.
func (c *Census) count(p *process, stat *source.Stat) {
	p.gain.User += rise(&p.total.User, stat.Counters.User)
	p.gain.System += rise(&p.total.System, stat.Counters.System)
	p.gain.Wait += rise(&p.total.Wait, stat.Counters.Wait)
	p.gain.MinorFaults += rise(&p.total.MinorFaults, stat.Counters.MinorFaults)
	p.gain.MajorFaults += rise(&p.total.MajorFaults, stat.Counters.MajorFaults)
	c.ledger.credit(p, source.CPU{
		User:   rise(&p.children.User, stat.Children.User),
		System: rise(&p.children.System, stat.Children.System),
	})
}
