// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package cappedprocessreceiver reports the processes that matter one by one,
// sums the rest, and never exceeds its cap.
//
// This package connects internal/census, which makes the decisions, to the Collector.
// The controller in receiver.go calls scraper.go, which runs scanner.go in a goroutine
// of its own. The scanner has the census read the host, through internal/procfs on Linux
// and internal/portable elsewhere. emit.go turns the census's report into metrics.
package cappedprocessreceiver
