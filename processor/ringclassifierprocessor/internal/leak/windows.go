// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package leak

import "github.com/bulkhead-otel/bulkhead/internal/ringstore"

const mib = 1 << 20

// BaseWindow is the length of the shortest windows. Every other length is a multiple of it.
var BaseWindow = int64(ringstore.WindowLength(0))

// A windowTest says what counts as a leak in windows of one length.
type windowTest struct {
	// windows is how many floors are compared. It must be from 4 to ringstore.Windows.
	windows int
	// minRise is the least rise across them, in bytes. The config's min_growth_mib can raise it.
	minRise float64
	// misreadsCycles means that the windows are so short that the rising half of a daily cycle fills them all.
	misreadsCycles bool
}

// windowTests has a row for each of ringstore's windowLengths, in their order. Its type makes the compiler
// check their number. Short windows take cycles for rises, so they ask for more.
//
// To add a length:
//  1. Add it to windowLengths in internal/ringstore/record.go, and add its row here.
//  2. Each record stores the floors of every length. So raise Version and maxRecord in
//     internal/ringstore/codec.go, and keep coder.floors able to read the older format.
//  3. Add a case to the processor's leak_test.go, and update docs/ringclassifier.md and docs/formats/ring-state.md.
var windowTests [ringstore.Scales]windowTest = [...]windowTest{
	{windows: 5, minRise: 512 * mib, misreadsCycles: true},  // 10 minutes
	{windows: 6, minRise: 1280 * mib, misreadsCycles: true}, // 1 hour
	{windows: 6, minRise: 400 * mib},                        // 4 hours
	{windows: 6},                                            // 1 day
	{windows: 6},                                            // 4 days
}
