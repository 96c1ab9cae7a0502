// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
)

// maxParts bounds what one file can make the receiver send, as each part repeats the names that it uses.
const maxParts = 1000

// periodNames replaces the period types that would give a profile the wrong name in Pyroscope,
// which names it by that type. Go calls the heap's "space", and both of the others "contentions".
var periodNames = map[profilestore.Kind]string{
	profilestore.Heap:  "memory",
	profilestore.Block: "block",
	profilestore.Mutex: "mutex",
}

// part is one request of a file. It is a whole OTLP message, with a dictionary of its own.
type part struct {
	profiles pprofile.Profiles
	// end is where the next part begins.
	end  position
	last bool
}

// convert reads a file from a position on, and yields its parts. One part is in
// memory at a time. An error is the last thing yielded.
func convert(store *profilestore.Store, t *task, from position, version string) iter.Seq2[part, error] {
	return func(yield func(part, error) bool) {
		file, err := openSource(store, t, version)
		if err != nil {
			yield(part{}, err)
			return
		}
		at := position{Parts: from.Parts + 1}
		request := newRequest(file, at.Parts)
		for sample, err := range file.stream.Samples() {
			if err != nil {
				yield(part{}, err)
				return
			}
			// The samples that were sent before must use up their share of the baseline too.
			if file.baseline != nil {
				file.baseline.subtract(sample)
			}
			if at.Samples >= from.Samples && file.hasValue(sample) {
				if request.full() {
					if !yield(part{profiles: request.profiles, end: at}, nil) {
						return
					}
					at.Parts++
					request = newRequest(file, at.Parts)
				}
				if at.Parts > maxParts {
					yield(part{}, fmt.Errorf("%w: it needs over %d requests", decode.ErrDamaged, maxParts))
					return
				}
				request.add(sample)
			}
			at.Samples++
		}
		yield(part{profiles: request.profiles, end: at, last: true}, nil)
	}
}

// source is an open profile file, with the sample types that are sent of it.
type source struct {
	task    *task
	version string
	stream  *decode.Stream
	// baseline is nil if no cumulative type is sent.
	baseline   *baseline
	columns    []column
	periodType profile.ValueType
	unixNanos  int64
}

// column is a sample type that is sent.
type column struct {
	// index is its place among a sample's values.
	index         int
	valueType     profile.ValueType
	durationNanos int64
}

func openSource(store *profilestore.Store, t *task, version string) (*source, error) {
	file := &source{task: t, version: version}
	cumulative, hasCumulative := cumulativeTypes[t.kind]
	if hasCumulative {
		// Without a baseline the other types are still sent. A file that cannot be read is reported in its own turn.
		file.baseline, _ = readBaseline(store, t)
	}
	stream, err := decode.Open(store, t.path)
	if err != nil {
		return nil, err
	}
	tables := stream.Tables
	file.stream = stream
	file.unixNanos = cmp.Or(tables.TimeNanos, t.time.UnixNano())
	file.periodType = *tables.PeriodType
	file.periodType.Type = cmp.Or(periodNames[t.kind], tables.PeriodType.Type)
	if file.baseline != nil && !file.baseline.prepare(tables, t.kind) {
		file.baseline = nil
	}

	// The order is reversed, since the default type comes last in pprof and first in OTLP.
	for index, valueType := range slices.Backward(tables.SampleType) {
		c := column{index: index, valueType: *valueType, durationNanos: tables.DurationNanos}
		if t.kind == profilestore.CPU && valueType.Type == "cpu" && tables.SampleType[0].Type == "samples" {
			// This is the count of samples times the period. Pyroscope works that out, and would store this as a second type.
			continue
		}
		if hasCumulative && slices.Contains(cumulative[:], valueType.Type) {
			if file.baseline == nil {
				continue
			}
			c.durationNanos = file.unixNanos - file.baseline.unixNanos
		}
		file.columns = append(file.columns, c)
	}
	return file, nil
}

func (s *source) hasValue(sample *profile.Sample) bool {
	return slices.ContainsFunc(s.columns, func(c column) bool { return sample.Value[c.index] != 0 })
}
