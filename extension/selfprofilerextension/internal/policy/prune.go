// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import (
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// pruneEvery is the longest wait for thinning and for the age limit.
const pruneEvery = 10 * time.Minute

// PruneDue reports whether to prune after a snapshot. Pruning looks at every file, which in
// a full store costs more than all other work together (BenchmarkPrune). It also frees an eighth
// of the bound, so the next one can wait until some of that room is used.
//
// size is what the last pruning left, and written is what this process has added in the time since.
func PruneDue(keep profilestore.Retention, size, written int64, since time.Duration) bool {
	wroteMuch := written >= keep.MaxSize/64
	nearlyFull := size+written >= keep.MaxSize-keep.MaxSize/10
	overdue := since >= min(pruneEvery, keep.MaxAge/10)
	return wroteMuch || nearlyFull || overdue
}
