// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package procfs is the source for Linux. It holds one descriptor between
// reads, and the reads that every process gets do not allocate.
package procfs
