// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"encoding/binary"
	"strings"

	"github.com/google/pprof/profile"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/pprof"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// translate makes a profile of each sample type, without the samples whose value is 0. It changes src.
//
// Contrib's translator looks each frame of each sample up by a formatted
// string, once for each sample type (see BenchmarkTranslate). So it is given the
// samples without their stacks, and one more that holds every location once.
// That one's stack then tells where each location went.
func translate(src *profile.Profile) (pprofile.Profiles, error) {
	if src.PeriodType == nil {
		src.PeriodType = &profile.ValueType{}
	}
	stacks := make([][]*profile.Location, len(src.Sample))
	for i, s := range src.Sample {
		flattenLabels(s)
		stacks[i], s.Location = s.Location, nil
	}
	calls := splitInlined(src)
	src.Sample = append(src.Sample, &profile.Sample{Location: src.Location, Value: make([]int64, len(src.SampleType))})
	converted, err := pprof.ConvertPprofToProfiles(src)
	if err != nil {
		return pprofile.Profiles{}, err
	}
	profiles, table := converted.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles(), converted.Dictionary().StackTable()
	locations := table.At(int(profiles.At(0).Samples().At(len(stacks)).StackIndex())).LocationIndices().AsRaw()
	table.RemoveIf(func(s pprofile.Stack) bool { return s.LocationIndices().Len() > 0 })

	known := map[string]int32{"": 0}
	var stack []int32
	var key []byte
	for i := range stacks {
		stack, key = stack[:0], key[:0]
		for _, location := range stacks[i] {
			stack = append(stack, locations[calls[location].from:calls[location].to]...)
		}
		for _, location := range stack {
			key = binary.AppendUvarint(key, uint64(location))
		}
		index, ok := known[string(key)]
		if !ok {
			index = int32(table.Len())
			known[string(key)] = index
			table.AppendEmpty().LocationIndices().FromRaw(stack)
		}
		for _, p := range profiles.All() {
			p.Samples().At(i).SetStackIndex(index)
		}
	}
	for _, p := range profiles.All() {
		p.Samples().RemoveIf(func(s pprofile.Sample) bool { return s.Values().At(0) == 0 })
	}
	return *converted, nil
}

// flattenLabels leaves each label one value, as the translator refuses more.
func flattenLabels(s *profile.Sample) {
	for key, values := range s.Label {
		if len(values) > 1 {
			s.Label[key] = []string{strings.Join(values, ",")}
		}
	}
	for key, values := range s.NumLabel {
		s.NumLabel[key] = values[:min(len(values), 1)]
	}
	for key, units := range s.NumUnit {
		s.NumUnit[key] = units[:min(len(units), 1)]
	}
}

type span struct{ from, to int }

// splitInlined gives each inlined call a location of its own, and returns where
// in src.Location those of each former one are. The translator sorts a location's
// lines by line number, which would swap callers and callees.
func splitInlined(src *profile.Profile) map[*profile.Location]span {
	calls := make(map[*profile.Location]span, len(src.Location))
	split := make([]*profile.Location, 0, len(src.Location))
	for _, location := range src.Location {
		from := len(split)
		for i := range max(len(location.Line), 1) {
			one := *location
			one.ID, one.Line = uint64(len(split)+1), location.Line[i:min(i+1, len(location.Line))]
			split = append(split, &one)
		}
		calls[location] = span{from, len(split)}
	}
	src.Location = split
	return calls
}
