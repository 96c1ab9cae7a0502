// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/census"
)

// sentSeries knows which series a backend may take for live, so that each gets a marker. Its rows have no values.
type sentSeries struct {
	live []census.Row // in the last batch
	at   time.Time    // of the last batch

	accepted []census.Row // live in the last batch that the pipeline took
	refused  bool         // the pipeline has refused a batch since then
}

// withRefused adds to the series that a batch ends those whose markers the pipeline has refused, as memory_limiter may.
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

// noteDelivery takes the pipeline's answer to the last batch.
func (s *sentSeries) noteDelivery(err error) {
	s.refused = err != nil
	if err == nil {
		s.accepted = s.live
	}
}
