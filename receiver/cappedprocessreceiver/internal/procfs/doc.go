// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package procfs is the source for Linux. It keeps only one descriptor open between
// reads, and the reads that are made for every process do not allocate.
package procfs
