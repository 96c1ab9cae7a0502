// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package profilestore is the snapshot directory of the selfprofiler: its
// format, one Writer for each process, any number of readers, and retention.
//
// A run is one OS process and has one subdirectory. A snapshot is a few pprof
// files that share a name. Files appear by rename and are never synced, so a
// killed process leaves whole files, while a power cut may leave short ones.
// Readers therefore report a damaged file as a Problem and read the rest.
//
// A reader may run in a collector that is short of memory. Summary, EachSnapshot,
// Export and Prune therefore take bounded memory, whatever a run's folder holds.
//
// docs/formats/snapshots.md describes every file.
//
// Each subpackage builds on those before it: decode streams a profile, suspect sums it by
// component, report explains a run, bundle packs runs into an archive, and web serves them.
// filelock, health and text are small helpers, and storetest makes stores for tests.
package profilestore
