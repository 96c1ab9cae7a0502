// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package selfprofilerreceiver sends the snapshots of the selfprofiler
// extension into a profiles pipeline, at least once each.
package selfprofilerreceiver
