// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
)

const (
	// A request is full at either of these. By default gRPC takes 4 MiB, and
	// Pyroscope takes 16,000 samples in a profile and 2 MiB at once.
	maxRequestBytes   = 1 << 20
	maxRequestSamples = 8000

	schemaURL = "https://opentelemetry.io/schemas/1.43.0"
)

// request builds the OTLP of one part of a file, with a profile for each column.
type request struct {
	profiles   pprofile.Profiles
	dictionary *dictionary
	columns    []column
	// samples holds each column's samples by their stack and labels, so that equal ones are summed.
	samples     []map[string]pprofile.Sample
	sampleLists []pprofile.SampleSlice
	// identity holds the attributes that every sample has.
	identity []int32

	added       int
	sampleBytes int
}

// newRequest begins a file's part with the given number. The first is 1.
func newRequest(file *source, number int) *request {
	profiles := pprofile.NewProfiles()
	r := &request{profiles: profiles, dictionary: newDictionary(profiles.Dictionary()), columns: file.columns}
	resource := profiles.ResourceProfiles().AppendEmpty()
	resource.SetSchemaUrl(schemaURL)
	r.describe(resource.Resource().Attributes(), file.task)
	if number > 1 {
		// Pyroscope drops a profile that has the time and the labels of another.
		r.identity = append(r.identity, r.dictionary.attribute("bulkhead.profile.part", strconv.Itoa(number)))
	}

	scope := resource.ScopeProfiles().AppendEmpty()
	scope.SetSchemaUrl(schemaURL)
	scope.Scope().SetName(metadata.ScopeName)
	scope.Scope().SetVersion(file.version)
	for _, column := range file.columns {
		p := scope.Profiles().AppendEmpty()
		r.setValueType(p.SampleType(), column.valueType)
		r.setValueType(p.PeriodType(), file.periodType)
		p.SetPeriod(file.stream.Tables.Period)
		p.SetTime(pcommon.Timestamp(file.unixNanos))
		p.SetDurationNano(uint64(max(column.durationNanos, 0)))
		// The same id on each attempt lets a backend drop repeats.
		sum := sha256.Sum256(fmt.Appendf(nil, "%s#%d#%d", file.task.path, column.index, number))
		p.SetProfileID(pprofile.ProfileID(sum[:16]))
		r.samples = append(r.samples, map[string]pprofile.Sample{})
		r.sampleLists = append(r.sampleLists, p.Samples())
	}
	return r
}

// describe names the run that took the snapshot, which is often not this process.
//
// The Collector's exporters send a resource's attributes as indices into the string table,
// which Pyroscope does not read. So those that identify the run are on each sample too.
// The outcome is not, as a profile that is sent again would count twice under another label.
func (r *request) describe(resource pcommon.Map, t *task) {
	for _, attribute := range []struct {
		key, value string
		onSamples  bool
	}{
		{"service.name", t.run.Service.Name, true},
		{"service.namespace", t.run.Service.Namespace, true},
		{"service.version", t.run.Service.Version, true},
		{"service.instance.id", t.run.Service.InstanceID, true},
		{"host.name", t.run.Host, true},
		{"bulkhead.run.id", t.run.ID, true},
		{"process.runtime.version", t.run.GoVersion, false},
		{"bulkhead.run.outcome", string(t.outcome), false},
		{"bulkhead.snapshot.trigger", string(t.trigger), false},
		{"bulkhead.profile.kind", string(t.kind), false},
	} {
		if attribute.value == "" {
			continue
		}
		resource.PutStr(attribute.key, attribute.value)
		if attribute.onSamples {
			r.identity = append(r.identity, r.dictionary.attribute(attribute.key, attribute.value))
		}
	}
}

func (r *request) setValueType(to pprofile.ValueType, from profile.ValueType) {
	to.SetTypeStrindex(r.dictionary.string(from.Type))
	to.SetUnitStrindex(r.dictionary.string(from.Unit))
}

// add puts a sample into each profile for which its value is not 0.
func (r *request) add(from *profile.Sample) {
	r.added++
	stack := r.dictionary.stack(from.Location)
	labels := r.labels(from)
	key := string(appendIndices(appendIndices(nil, stack), labels...))
	for i, column := range r.columns {
		value := from.Value[column.index]
		if value == 0 {
			continue
		}
		if same, ok := r.samples[i][key]; ok {
			same.Values().SetAt(0, same.Values().At(0)+value)
			continue
		}
		to := r.sampleLists[i].AppendEmpty()
		to.SetStackIndex(stack)
		to.Values().Append(value)
		to.AttributeIndices().Append(r.identity...)
		to.AttributeIndices().Append(labels...)
		r.samples[i][key] = to
		r.sampleBytes += entryBytes + len(r.identity) + len(key)
	}
}

// labels returns the attributes for a sample's labels, less any with the key of an attribute in identity.
func (r *request) labels(from *profile.Sample) []int32 {
	if len(from.Label) == 0 {
		return nil
	}
	table := r.profiles.Dictionary().AttributeTable()
	var labels []int32
	for _, key := range slices.Sorted(maps.Keys(from.Label)) {
		keyIndex := r.dictionary.string(key)
		if slices.ContainsFunc(r.identity, func(i int32) bool { return table.At(int(i)).KeyStrindex() == keyIndex }) {
			continue
		}
		labels = append(labels, r.dictionary.attribute(key, strings.Join(from.Label[key], ",")))
	}
	return labels
}

func (r *request) full() bool {
	return r.added >= maxRequestSamples || r.dictionary.size+r.sampleBytes >= maxRequestBytes
}
