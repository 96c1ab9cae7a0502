// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"cmp"
	"errors"
	"hash/maphash"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/decode"
)

// cumulativeTypes are the sample types that the Go runtime counts from the start of the
// process. A backend adds profiles up over time, so it must be sent their increase.
var cumulativeTypes = map[profilestore.Kind][2]string{
	profilestore.Heap:  {"alloc_objects", "alloc_space"},
	profilestore.Block: {"contentions", "delay"},
	profilestore.Mutex: {"contentions", "delay"},
}

// baseline is the cumulative values of the profile before the one that is being sent.
// It takes 24 bytes for each sample of that profile.
type baseline struct {
	// unixNanos is when those values were taken.
	unixNanos int64
	// stacks is in order of hash.
	stacks []stackTotals
	seed   maphash.Seed
	// columns says where the cumulative values are in a sample, and names holds the
	// hashes of the function names. Both describe the profile that is being read.
	columns [2]int
	names   map[*profile.Function]uint64
}

type stackTotals struct {
	hash   uint64
	values [2]int64
}

var errNoBaseline = errors.New("the profile before this one is not known")

func readBaseline(store *profilestore.Store, t *task) (*baseline, error) {
	b := &baseline{unixNanos: t.run.Started.UnixNano(), seed: maphash.MakeSeed()}
	if t.first {
		return b, nil
	}
	if t.previousPath == "" {
		return nil, errNoBaseline
	}
	stream, err := decode.Open(store, t.previousPath)
	if err != nil {
		return nil, err
	}
	if !b.prepare(stream.Tables, t.kind) {
		return nil, errNoBaseline
	}
	b.unixNanos = stream.Tables.TimeNanos
	all := make([]stackTotals, 0, stream.SampleCount)
	err = stream.Each(func(s *profile.Sample) {
		all = append(all, stackTotals{b.hash(s), [2]int64{s.Value[b.columns[0]], s.Value[b.columns[1]]}})
	})
	if err != nil {
		return nil, err
	}
	b.names = nil

	// A heap profile has a sample for each size of object that a stack allocates.
	slices.SortFunc(all, func(x, y stackTotals) int { return cmp.Compare(x.hash, y.hash) })
	b.stacks = all[:0]
	for _, stack := range all {
		last := len(b.stacks) - 1
		if last < 0 || b.stacks[last].hash != stack.hash {
			b.stacks = append(b.stacks, stack)
			continue
		}
		b.stacks[last].values[0] += stack.values[0]
		b.stacks[last].values[1] += stack.values[1]
	}
	return b, nil
}

// prepare must be called before the samples of each profile. It reports whether the profile has the cumulative types.
func (b *baseline) prepare(tables *profile.Profile, kind profilestore.Kind) bool {
	for i, name := range cumulativeTypes[kind] {
		b.columns[i] = slices.IndexFunc(tables.SampleType, func(t *profile.ValueType) bool { return t.Type == name })
		if b.columns[i] < 0 {
			return false
		}
	}
	b.names = make(map[*profile.Function]uint64, len(tables.Function))
	for _, function := range tables.Function {
		b.names[function] = maphash.String(b.seed, function.Name)
	}
	return true
}

// subtract turns a sample's cumulative values into increases. A stack can have several samples,
// so what is subtracted from one is removed from the baseline, and is not subtracted again.
func (b *baseline) subtract(s *profile.Sample) {
	at, found := slices.BinarySearchFunc(b.stacks, b.hash(s), func(stack stackTotals, hash uint64) int { return cmp.Compare(stack.hash, hash) })
	if !found {
		return
	}
	for i, column := range b.columns {
		taken := min(s.Value[column], b.stacks[at].values[i])
		s.Value[column] -= taken
		b.stacks[at].values[i] -= taken
	}
}

// hash identifies a stack by its calls, as the numbering of locations differs from file to file.
func (b *baseline) hash(s *profile.Sample) uint64 {
	var hash uint64
	for _, location := range s.Location {
		if len(location.Line) == 0 {
			hash = maphash.Comparable(b.seed, [3]uint64{hash, location.Address, 0})
		}
		for _, line := range location.Line {
			hash = maphash.Comparable(b.seed, [3]uint64{hash, b.names[line.Function], uint64(line.Line)})
		}
	}
	return hash
}
