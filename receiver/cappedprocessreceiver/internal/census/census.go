// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package census decides which processes have a seat, sums the rest into
// rollups, and keeps the totals true. It knows nothing of the Collector, and
// sees the host and the time only through its arguments.
//
// The rule that conserves CPU: an increase is counted only in a series that
// the last report had too, because a reader cannot see an increase in a first
// point. So it falls from the seat to the rollup, and from there to Other.
package census

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

// Census is the state kept between scrapes. It is for one goroutine.
type Census struct {
	policy Policy
	source source.Source

	table    []*process // one for each live PID, in order
	spare    []*process
	pids     []int32
	whole    bool   // the last attempt to learn the PIDs succeeded
	listedAt uint64 // the uptime at the last list of an earlier scrape
	resume   int32  // the PID that the next scan starts at
	looks    uint64 // numbers the looks at processes, to tell which came first
	scrapes  uint32 // finished so far

	seats   []*process // in order of PID
	rollups map[groupKey]*rollup
	other   rollup
	groups  int // in the last scrape
	ledger  ledger

	// Of the scrape in progress.
	host    source.Host
	now     time.Time
	elapsed time.Duration
	stat    source.Stat
	report  Report
}

// New returns a census that has seen nothing.
func New(policy Policy, src source.Source) *Census {
	c := &Census{policy: policy, source: src, rollups: map[groupKey]*rollup{}}
	c.listedAt = math.MaxUint64 // No process is new in the first scrape.
	c.other.row.Resource = c.rollupResource(c.otherKey())
	return c
}

// Scrape looks at the host. elapsed is the monotonic time since the last
// scrape that succeeded. When ctx ends the scan stops, the next one resumes
// there, and the report is still whole.
func (c *Census) Scrape(ctx context.Context, now time.Time, elapsed time.Duration) (*Report, error) {
	host, err := c.source.Host()
	if err != nil {
		return nil, err
	}
	listed, err := c.gather()
	if err != nil {
		return nil, err
	}
	c.host, c.now, c.elapsed = host, now, elapsed
	c.report = Report{Rows: c.report.Rows[:0], Ended: c.report.Ended[:0]}

	c.merge()
	c.scan(ctx)
	// Without a list an exit shows only in a look, and the ledger must know of all.
	if c.report.TimedOut && !listed && c.list() == nil {
		c.merge()
		listed = true
	}
	if listed {
		c.listedAt = c.uptime()
	}
	c.recheck()
	exited := c.settle()
	c.score()
	c.chooseSeats()
	c.reportSeats()
	c.reportRollups(exited)
	c.scrapes++
	return &c.report, nil
}

// succeeded tells whether a read did, and counts it if it really failed.
func (c *Census) succeeded(p *process, file string, err error) bool {
	kind := Unexplained
	switch {
	case err == nil:
		return true
	case errors.Is(err, source.ErrGone), errors.Is(err, errors.ErrUnsupported):
		return false
	case errors.Is(err, fs.ErrPermission):
		kind = Denied
	case errors.Is(err, source.ErrMalformed):
		kind = Malformed
	case errors.Is(err, source.ErrBlocked):
		kind = Blocked
	}
	f := &c.report.Failures[kind]
	if f.Count++; f.Count == 1 {
		f.PID, f.File, f.Err = p.pid, file, err
	}
	return false
}

// derive fills in the ratios of a row. gain is nil in the first scrape of a series.
func (c *Census) derive(row *Row, gain *source.Counters) {
	if gain != nil {
		row.Has.Put(CPUShare, true)
		if capacity := c.elapsed.Seconds() * 1000 * float64(c.host.CPUs); capacity > 0 {
			row.Share.User = float64(gain.User) / capacity
			row.Share.System = float64(gain.System) / capacity
			row.Share.Wait = float64(gain.Wait) / capacity
		}
	}
	if c.host.Memory > 0 {
		row.Has.Put(MemoryPercent, true)
		// In 32 bits, to give the same digits as host_metrics.
		row.MemoryPercent = float64(100 * float32(row.Memory.Resident) / float32(c.host.Memory))
	}
}

func add(to *source.Counters, gain source.Counters) {
	to.User += gain.User
	to.System += gain.System
	to.Wait += gain.Wait
	to.MinorFaults += gain.MinorFaults
	to.MajorFaults += gain.MajorFaults
}

// rise lifts a counter to a new reading and returns the increase. A lower reading changes nothing.
func rise(counter *uint64, reading uint64) uint64 {
	increase := max(reading, *counter) - *counter
	*counter += increase
	return increase
}
