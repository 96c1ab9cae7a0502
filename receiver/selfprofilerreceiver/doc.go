// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package selfprofilerreceiver sends the snapshots of the selfprofiler
// extension into a profiles pipeline, at least once each.
//
// Each poll (receiver.go) lists the files that are still to send (plan.go, queue.go),
// converts them to OTLP (convert.go, request.go), passes them on (forward.go), and
// records that in the checkpoint (progress.go, checkpoint.go).
package selfprofilerreceiver
