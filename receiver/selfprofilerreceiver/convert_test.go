// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"bytes"
	"maps"
	"runtime"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	translator "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/pprof"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// stacks sums a profile by sample type and function names, leaf first.
func stacks(p *profile.Profile) map[string]int64 {
	sums := map[string]int64{}
	for _, s := range p.Sample {
		var names []string
		for _, location := range s.Location {
			for _, line := range location.Line {
				names = append(names, line.Function.Name)
			}
		}
		for i, sampleType := range p.SampleType {
			if s.Value[i] != 0 {
				sums[sampleType.Type+" "+strings.Join(names, " ")] += s.Value[i]
			}
		}
	}
	return sums
}

func otlpStacks(profiles pprofile.Profiles) map[string]int64 {
	dict, sums := profiles.Dictionary(), map[string]int64{}
	text := func(i int32) string { return dict.StringTable().At(int(i)) }
	for _, p := range profiles.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().All() {
		for _, s := range p.Samples().All() {
			var names []string
			for _, location := range dict.StackTable().At(int(s.StackIndex())).LocationIndices().All() {
				for _, line := range dict.LocationTable().At(int(location)).Lines().All() {
					names = append(names, text(dict.FunctionTable().At(int(line.FunctionIndex())).NameStrindex()))
				}
			}
			sums[text(p.SampleType().TypeStrindex())+" "+strings.Join(names, " ")] += s.Values().At(0)
		}
	}
	return sums
}

func convertOne(t *testing.T, p *profile.Profile) pprofile.Profiles {
	run := &profilestore.Run{Outcome: profilestore.OOMKilled, Info: profilestore.Info{ID: "run-1", Host: "node-1", Service: profilestore.Service{Name: "edge"}}}
	snapshot := &profilestore.Snapshot{Trigger: profilestore.TriggerMemory}
	profiles, err := convert(p, task{run: run, snapshot: snapshot}, profilestore.Profile{Kind: profilestore.Heap, Path: "run-1/a"}, "v1")
	require.NoError(t, err)
	return profiles
}

func TestTheRuntimesProfilesKeepTheirStacksAndTotals(t *testing.T) {
	held := make([]byte, 8<<20)
	runtime.GC()
	for _, kind := range []string{"heap", "goroutine", "threadcreate", "mutex"} {
		var file bytes.Buffer
		require.NoError(t, pprof.Lookup(kind).WriteTo(&file, 0))
		p, err := profile.Parse(&file)
		require.NoError(t, err)
		want := stacks(p)
		assert.Equal(t, want, otlpStacks(convertOne(t, p)), kind)
	}
	runtime.KeepAlive(held)
}

func TestWhatTheTranslatorWouldRefuseOrReorder(t *testing.T) {
	p := storetest.Heap(storetest.Sample{Stack: []string{"callee", "caller"}, Value: 5})
	p.PeriodType = nil
	s := p.Sample[0]
	s.Label = map[string][]string{"tenant": {"a", "b"}}
	s.NumLabel, s.NumUnit = map[string][]int64{"bytes": {1, 2}}, map[string][]string{"bytes": {"B", "B"}}
	s.Location = s.Location[:1]
	s.Location[0].Line = []profile.Line{{Function: p.Function[0], Line: 90}, {Function: p.Function[1], Line: 10}}

	assert.Equal(t, map[string]int64{"inuse_space callee caller": 5}, otlpStacks(convertOne(t, p)))
}

func TestTheResourceNamesTheRunAndTheIDRepeats(t *testing.T) {
	first, again := convertOne(t, storetest.Heap()).ResourceProfiles().At(0), convertOne(t, storetest.Heap()).ResourceProfiles().At(0)
	assert.Equal(t, map[string]any{
		"service.name": "edge", "host.name": "node-1", "bulkhead.run.id": "run-1", "bulkhead.run.outcome": "oom_killed",
		"bulkhead.snapshot.trigger": "memory", "bulkhead.profile.kind": "heap",
	}, first.Resource().Attributes().AsRaw())
	id := first.ScopeProfiles().At(0).Profiles().At(0).ProfileID()
	assert.False(t, id.IsEmpty())
	assert.Equal(t, id, again.ScopeProfiles().At(0).Profiles().At(0).ProfileID())
}

func translatorAlone(p *profile.Profile) (pprofile.Profiles, error) {
	converted, err := translator.ConvertPprofToProfiles(p)
	if err != nil {
		return pprofile.Profiles{}, err
	}
	return *converted, nil
}

func TestTranslateEqualsTheTranslatorAlone(t *testing.T) {
	sample := rapid.Custom(func(t *rapid.T) storetest.Sample {
		return storetest.Sample{
			Stack: rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 0, 4).Draw(t, "stack"),
			Value: rapid.Int64Range(1, 9).Draw(t, "value"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		samples := rapid.SliceOf(sample).Draw(t, "samples")
		want, err := translatorAlone(storetest.Heap(samples...))
		require.NoError(t, err)
		got, err := translate(storetest.Heap(samples...))
		require.NoError(t, err)
		require.Equal(t, otlpStacks(want), otlpStacks(got))
		require.Equal(t, want.SampleCount(), got.SampleCount())
		require.Equal(t, want.Dictionary().StackTable().Len(), got.Dictionary().StackTable().Len())
	})
}

func BenchmarkTranslate(b *testing.B) {
	const count = 20_000
	want := stacks(storetest.LargeHeap(count))
	for name, convert := range map[string]func(*profile.Profile) (pprofile.Profiles, error){"translator": translatorAlone, "receiver": translate} {
		b.Run("by="+name, func(b *testing.B) {
			b.ReportAllocs()
			var got pprofile.Profiles
			for b.Loop() {
				b.StopTimer()
				p := storetest.LargeHeap(count)
				b.StartTimer()
				var err error
				got, err = convert(p)
				require.NoError(b, err)
			}
			sums := otlpStacks(got)
			maps.DeleteFunc(sums, func(_ string, value int64) bool { return value == 0 })
			require.True(b, maps.Equal(want, sums))
			b.ReportMetric(float64(new(pprofile.ProtoMarshaler).ProfilesSize(got)), "request-bytes")
		})
	}
}
