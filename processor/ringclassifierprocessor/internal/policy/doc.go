// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package policy decides which ring a process carries. It keeps the table of hosts, processes and
// workloads, and consults the packages usage, leak, budget, interval and experiment. Like them, it
// takes no lock, reads no clock and touches no file: all time comes with the sightings, so weeks replay
// in seconds. The doc.go of the processor follows one process through the files.
//
// There are two kinds of time. A host's timestamps decide all that concerns that host alone: usage,
// leaks, intervals, and who holds a place. They may be wrong, late, or come hours at once, so they
// never affect another host. Room in the table, for which hosts compete, goes by the tick, which is
// the collector's own clock. An experiment spans hosts, and goes by the median of their timestamps.
package policy
