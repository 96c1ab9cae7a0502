// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package census decides which processes have a seat, sums the others into
// rollups, and keeps the totals true. It knows nothing of the Collector, and
// sees the host only through a [source.Source]. A [Policy] goes in, and each
// call of [Census.Scrape] returns a [Report].
//
// # One process through a scrape
//
// Suppose that a python3 process has started since the last scrape.
//
//  1. table.go learns its PID, and adds a process (process.go) to the table.
//  2. scan.go visits every entry. It asks for the CPU clock, and skips a process
//     that has not run. Ours is new, so its stat is read, and the increase of its
//     counters is added to process.unreported.
//  3. classify.go finds its name, applies include, exclude and always, and gives
//     it the key of its group (groupkey.go). That is repeated after an exec, and
//     once in a [Rotation].
//  4. ranking.go updates its CPU score. seats.go gives the seats to the processes
//     that rank highest by that score and by memory.
//  5. If it has a seat, labels.go reads its command line, owner and so on, and
//     seats.go reads its other values and adds its [Row] to the report.
//  6. If it has none, rollups.go adds it to its group. Groups are ranked as
//     processes are. The highest have a rollup, and the rest are summed in [Other].
//  7. In some later scrape it has exited, and its series are in [Report.Ended].
//     exited.go finds the CPU that it used after its last read, and that goes to
//     Other. ancestors.go makes the extra reads which that calculation needs.
//
// # Why the CPU adds up
//
// A backend sees an increase only between two points of one series. So
// process.unreported must go to a series that the last report had too. That is
// the seat of the process if it had the same one then, or else the rollup of its
// group if that existed then, or else Other, which always exists. Every scrape
// hands all of it to exactly one of those three.
package census
