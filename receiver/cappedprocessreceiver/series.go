// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
)

// sentSeries remembers the series that a backend may still consider live, so that each gets a marker when it ends. Its rows have no values.
type sentSeries struct {
	live []census.Row // the live series of the last batch
	at   time.Time    // the time of the last batch

	accepted []census.Row // the live series of the last batch that the pipeline accepted
	refused  bool         // the pipeline has refused a batch since then
}

// withRefused returns the series that need a marker in a batch, given those that end and those that are live in it.
// If the pipeline refused an earlier batch, as memory_limiter may, the markers of that batch must be sent again.
func (s *sentSeries) withRefused(ended, live []census.Row) []census.Row {
	if !s.refused {
		return ended
	}
	inBatch := map[census.Resource]bool{}
	for _, row := range slices.Concat(live, ended) {
		inBatch[row.Resource] = true
	}
	overdue := slices.DeleteFunc(slices.Clone(s.accepted), func(row census.Row) bool { return inBatch[row.Resource] })
	return append(overdue, ended...)
}

// noteDelivery records the pipeline's answer to the last batch.
func (s *sentSeries) noteDelivery(err error) {
	s.refused = err != nil
	if err == nil {
		s.accepted = s.live
	}
}
