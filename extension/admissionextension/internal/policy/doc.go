// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package policy decides which requests are admitted. It reads no clock, holds no
// lock and starts no goroutine, so a storm can be tested in simulated time.
//
// A request passes two stages, and each has its own pool of bytes and its own line:
//
//  1. Upload. Its size may be unknown, so it holds an allowance while its body is read
//     and decompressed. Then the allowance is corrected to the body's real size.
//  2. Processing. The body has shown what decoding it will cost. The request holds
//     that much until the receiver has answered.
//
// The two pools share the budget, which is the ceiling of the heap less what the
// rest of the collector holds (headroom.go). When little is left, the door closes.
//
// door.go has the steps of a request, pool.go the order of a line, line.go its length,
// senders.go the ranking of senders, uploads.go the limits on slow and growing uploads,
// and concurrency.go the limit that applies when the cores run out before the memory does.
package policy
