// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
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

func profilesOf(request pprofile.Profiles) pprofile.ProfilesSlice {
	return request.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles()
}

func otlpStacks(requests []pprofile.Profiles) map[string]int64 {
	sums := map[string]int64{}
	for _, request := range requests {
		dict := request.Dictionary()
		text := func(i int32) string { return dict.StringTable().At(int(i)) }
		for _, p := range profilesOf(request).All() {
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
	}
	return sums
}

// types lists a request's profiles as sample type, unit, period type and unit.
func types(request pprofile.Profiles) (names []string) {
	text := func(i int32) string { return request.Dictionary().StringTable().At(int(i)) }
	for _, p := range profilesOf(request).All() {
		sample, period := p.SampleType(), p.PeriodType()
		names = append(names, strings.Join([]string{text(sample.TypeStrindex()), text(sample.UnitStrindex()), text(period.TypeStrindex()), text(period.UnitStrindex())}, ":"))
	}
	return names
}

func firstAttributes(request pprofile.Profiles) map[string]any {
	dict := request.Dictionary()
	attributes := map[string]any{}
	// pprofile.FromAttributeIndices would do this, but its results differ between Collector releases.
	for _, i := range profilesOf(request).At(0).Samples().At(0).AttributeIndices().All() {
		attribute := dict.AttributeTable().At(int(i))
		attributes[dict.StringTable().At(int(attribute.KeyStrindex()))] = attribute.Value().AsRaw()
	}
	return attributes
}

// stored is a run with one snapshot for each profile. A nil profile is a snapshot that retention has deleted.
type stored struct {
	store *profilestore.Store
	tasks []*task
}

func store(t testing.TB, kind profilestore.Kind, profiles ...*profile.Profile) stored {
	dir := t.TempDir()
	run := storetest.Start(t, dir, 0)
	for i, p := range profiles {
		at := time.Date(2026, 3, 1, 3, 1+i, 0, 0, time.UTC)
		written := cmp.Or(p, storetest.Heap())
		written.TimeNanos = at.UnixNano()
		_, err := run.Snapshot(at, profilestore.TriggerMemory, profilestore.Details{}, profilestore.Source{Kind: kind, Write: written.Write})
		require.NoError(t, err)
		if p == nil {
			files, _ := filepath.Glob(filepath.Join(dir, "*", fmt.Sprintf("*-%06d-*", i+1)))
			for _, file := range files {
				require.NoError(t, os.Remove(file))
			}
		}
	}
	s := stored{store: storetest.Open(t, dir)}
	summary, err := s.store.Summary(run.ID())
	require.NoError(t, err)
	require.NoError(t, eachTask(s.store, summary, 0, func(t *task) { s.tasks = append(s.tasks, t) }))
	return s
}

// last converts the newest file.
func (s stored) last(t testing.TB) (requests []pprofile.Profiles) {
	for part, err := range convert(s.store, s.tasks[len(s.tasks)-1], position{}, "v1") {
		require.NoError(t, err)
		requests = append(requests, part.profiles)
	}
	return requests
}

func runtimeProfile(t *testing.T, kind profilestore.Kind) *profile.Profile {
	var file bytes.Buffer
	if kind == profilestore.CPU {
		require.NoError(t, pprof.StartCPUProfile(&file))
		pprof.StopCPUProfile()
	} else {
		require.NoError(t, pprof.Lookup(string(kind)).WriteTo(&file, 0))
	}
	p, err := profile.Parse(&file)
	require.NoError(t, err)
	return p
}

func TestTheRuntimesProfilesKeepTheirStacksUnderNamesThatDiffer(t *testing.T) {
	held := make([]byte, 8<<20)
	runtime.GC()
	for kind, want := range map[profilestore.Kind][]string{
		profilestore.Heap:      {"inuse_space:bytes:memory:bytes", "inuse_objects:count:memory:bytes", "alloc_space:bytes:memory:bytes", "alloc_objects:count:memory:bytes"},
		profilestore.CPU:       {"samples:count:cpu:nanoseconds"},
		profilestore.Goroutine: {"goroutine:count:goroutine:count"},
		profilestore.Block:     {"delay:nanoseconds:block:count", "contentions:count:block:count"},
		profilestore.Mutex:     {"delay:nanoseconds:mutex:count", "contentions:count:mutex:count"},
	} {
		p := runtimeProfile(t, kind)
		requests := store(t, kind, p).last(t)
		assert.Equal(t, want, types(requests[0]))
		sums := stacks(p)
		maps.DeleteFunc(sums, func(key string, _ int64) bool { return strings.HasPrefix(key, "cpu ") })
		assert.Equal(t, sums, otlpStacks(requests), kind)
	}
	runtime.KeepAlive(held)
}

func TestTheRuntimeHasEachCumulativeType(t *testing.T) {
	for kind := range cumulativeTypes {
		b := baseline{seed: maphash.MakeSeed()}
		assert.True(t, b.prepare(runtimeProfile(t, kind), kind), kind)
	}
}

func TestSamplesNameTheirRunAndKeepOnlyStringLabels(t *testing.T) {
	p := storetest.Heap(storetest.Sample{Stack: []string{"callee", "caller\xff"}, Value: 5})
	first := p.Sample[0]
	first.Label = map[string][]string{"tenant": {"a", "b"}, "service.name": {"another"}}
	first.NumLabel = map[string][]int64{"bytes": {64}}
	first.Location = first.Location[:1]
	first.Location[0].Line = []profile.Line{{Function: p.Function[0], Line: 90}, {Function: p.Function[1], Line: 10}}
	second := *first
	second.NumLabel = map[string][]int64{"bytes": {128}}
	p.Sample = append(p.Sample, &second)

	s := store(t, profilestore.Heap, p)
	requests := s.last(t)
	assert.Equal(t, map[string]int64{"inuse_space callee caller\uFFFD": 10}, otlpStacks(requests))
	assert.Equal(t, 1, requests[0].SampleCount())
	identity := map[string]any{
		"service.name": "edge", "service.version": "1.0.0", "service.instance.id": "instance-00", "host.name": "node-1", "bulkhead.run.id": s.tasks[0].run.ID,
	}
	onSamples := map[string]any{"tenant": "a,b"}
	onResource := map[string]any{"bulkhead.run.outcome": "running", "bulkhead.snapshot.trigger": "memory", "bulkhead.profile.kind": "heap"}
	maps.Copy(onSamples, identity)
	maps.Copy(onResource, identity)
	assert.Equal(t, onSamples, firstAttributes(requests[0]))
	assert.Equal(t, onResource, requests[0].ResourceProfiles().At(0).Resource().Attributes().AsRaw())

	id := profilesOf(requests[0]).At(0).ProfileID()
	assert.False(t, id.IsEmpty())
	assert.Equal(t, id, profilesOf(s.last(t)[0]).At(0).ProfileID())
}

// allocations makes a heap profile in which each sample has allocated its value, and has 1 byte in use.
func allocations(samples ...storetest.Sample) *profile.Profile {
	p := storetest.Heap(samples...)
	p.SampleType = storetest.LargeHeap(0).SampleType
	for _, s := range p.Sample {
		s.Value = []int64{s.Value[0], 8 * s.Value[0], 0, 1}
	}
	return p
}

func TestCumulativeTypesAreSentAsTheirIncrease(t *testing.T) {
	sample := rapid.Custom(func(t *rapid.T) storetest.Sample {
		return storetest.Sample{
			Stack: rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 3).Draw(t, "stack"),
			Value: rapid.Int64Range(0, 9).Draw(t, "value"),
		}
	})
	rapid.Check(t, func(r *rapid.T) {
		before := allocations(rapid.SliceOf(sample).Draw(r, "before")...)
		now := allocations(rapid.SliceOf(sample).Draw(r, "now")...)
		want := stacks(now)
		for key, value := range stacks(before) {
			if strings.HasPrefix(key, "alloc_") {
				want[key] -= value
			}
		}
		maps.DeleteFunc(want, func(_ string, value int64) bool { return value <= 0 })

		requests := store(t, profilestore.Heap, before, now).last(t)
		require.Equal(r, want, otlpStacks(requests))
		require.Equal(r, uint64(time.Minute), profilesOf(requests[0]).At(2).DurationNano())
	})
}

// The deleted snapshot may have been sent, and then an increase since the one before would count its share twice.
func TestNoIncreaseIsSentAcrossADeletedSnapshot(t *testing.T) {
	heap := func(total int64) *profile.Profile {
		return allocations(storetest.Sample{Stack: []string{"a"}, Value: total})
	}
	for _, profiles := range [][]*profile.Profile{{heap(1), nil, heap(3)}, {nil, heap(3)}} {
		assert.Equal(t, map[string]int64{"inuse_space a": 1}, otlpStacks(store(t, profilestore.Heap, profiles...).last(t)))
	}
}

func TestALargeProfileIsSentWholeInSmallParts(t *testing.T) {
	p := storetest.LargeHeap(12_000)
	requests := store(t, profilestore.Heap, p).last(t)
	require.Greater(t, len(requests), 2)
	assert.True(t, maps.Equal(stacks(p), otlpStacks(requests)))
	ids := map[pprofile.ProfileID]bool{}
	for i, request := range requests {
		assert.Less(t, new(pprofile.ProtoMarshaler).ProfilesSize(request), maxRequestBytes*5/4)
		ids[profilesOf(request).At(0).ProfileID()] = true
		if i > 0 {
			assert.Equal(t, fmt.Sprint(i+1), firstAttributes(request)["bulkhead.profile.part"])
		}
	}
	assert.Len(t, ids, len(requests))
}

func TestAFileThatWouldRepeatItsNamesWithoutEndIsRefused(t *testing.T) {
	var names []string
	for i := range 20 {
		names = append(names, fmt.Sprint(i, strings.Repeat("f", 60_000)))
	}
	p := storetest.Heap(storetest.Sample{Stack: names, Value: 1})
	p.Sample = slices.Repeat(p.Sample, 2*maxParts)
	s := store(t, profilestore.Heap, p)
	parts := 0
	var failure error
	for _, err := range convert(s.store, s.tasks[0], position{Parts: maxParts - 5}, "v1") {
		failure = err
		parts++
	}
	require.ErrorIs(t, failure, decode.ErrDamaged)
	assert.Equal(t, 5+1, parts)
}

func BenchmarkConvert(b *testing.B) {
	const count = 20_000
	want := stacks(storetest.LargeHeap(count))
	s := store(b, profilestore.Heap, storetest.LargeHeap(count))
	var requests []pprofile.Profiles
	b.ReportAllocs()
	for b.Loop() {
		requests = s.last(b)
	}
	require.True(b, maps.Equal(want, otlpStacks(requests)))
	size := 0
	for _, request := range requests {
		size += new(pprofile.ProtoMarshaler).ProfilesSize(request)
	}
	b.ReportMetric(float64(len(requests)), "requests")
	b.ReportMetric(float64(size), "request-bytes")
}
