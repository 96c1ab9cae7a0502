// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package cappedprocessreceiver reports the processes that matter one by one,
// sums the rest, and never exceeds its cap.
package cappedprocessreceiver
