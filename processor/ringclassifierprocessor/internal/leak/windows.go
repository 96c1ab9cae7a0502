// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package leak

import (
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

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

// windowTests has a test for each window length. Short windows take cycles for rises, so they ask for more.
//
// To add a length, add a row here and the length to ringstore's windowLengths. Each process's
// record stores the floors of every length, so that also takes a new version of the file format.
var windowTests = byScale(map[time.Duration]windowTest{
	10 * time.Minute: {windows: 5, minRise: 512 * mib, misreadsCycles: true},
	time.Hour:        {windows: 6, minRise: 1280 * mib, misreadsCycles: true},
	4 * time.Hour:    {windows: 6, minRise: 400 * mib},
	24 * time.Hour:   {windows: 6},
	96 * time.Hour:   {windows: 6},
})

// byScale puts the tests in the order in which a record stores its floors.
func byScale(tests map[time.Duration]windowTest) (ordered [ringstore.Scales]windowTest) {
	for scale := range ordered {
		test, ok := tests[ringstore.WindowLength(scale)]
		if !ok || len(tests) != len(ordered) {
			panic("leak.windowTests and ringstore.windowLengths must list the same lengths")
		}
		ordered[scale] = test
	}
	return ordered
}
