// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:generate mdatagen metadata.yaml

// Package admissionextension is a server middleware that bounds the memory of requests
// in flight, before they are decompressed or decoded.
//
// http.go and grpc.go take a request through the two stages that package policy
// describes. door.go puts a lock and a clock around that policy, and monitor.go does
// what no request does: it ends waits, forces a rare garbage collection, and reports.
package admissionextension
