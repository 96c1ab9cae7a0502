// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/google/pprof/profile"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/translator/pprof"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
)

// convert makes OTLP of one file of a snapshot, with a profile for each sample type. It changes src.
func convert(src *profile.Profile, t task, file profilestore.Profile, version string) (pprofile.Profiles, error) {
	if src.PeriodType == nil {
		src.PeriodType = &profile.ValueType{}
	}
	if src.TimeNanos == 0 {
		src.TimeNanos = t.snapshot.Time.UnixNano()
	}
	flattenLabels(src)
	splitInlined(src)
	converted, err := pprof.ConvertPprofToProfiles(src)
	if err != nil {
		return pprofile.Profiles{}, err
	}
	resource := converted.ResourceProfiles().At(0)
	describe(resource.Resource().Attributes(), t, file.Kind)
	scope := resource.ScopeProfiles().At(0)
	scope.Scope().SetName(metadata.ScopeName)
	scope.Scope().SetVersion(version)
	for i, p := range scope.Profiles().All() {
		// The same id on each attempt lets a backend drop repeats.
		sum := sha256.Sum256(fmt.Appendf(nil, "%s#%d", file.Path, i))
		p.SetProfileID(pprofile.ProfileID(sum[:16]))
	}
	return *converted, nil
}

// describe names the run that took the snapshot, which is often not this process.
func describe(attrs pcommon.Map, t task, kind profilestore.Kind) {
	run := t.run
	for _, attr := range [...]struct{ key, value string }{
		{"service.name", run.Service.Name},
		{"service.namespace", run.Service.Namespace},
		{"service.version", run.Service.Version},
		{"service.instance.id", run.Service.InstanceID},
		{"host.name", run.Host},
		{"process.runtime.version", run.GoVersion},
		{"bulkhead.run.id", run.ID},
		{"bulkhead.run.outcome", string(run.Outcome)},
		{"bulkhead.snapshot.trigger", string(t.snapshot.Trigger)},
		{"bulkhead.profile.kind", string(kind)},
	} {
		if attr.value != "" {
			attrs.PutStr(attr.key, attr.value)
		}
	}
}

// flattenLabels leaves each label one value, as the translator refuses more.
func flattenLabels(src *profile.Profile) {
	for _, s := range src.Sample {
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
}

// splitInlined gives each inlined call a location of its own. The translator
// sorts a location's lines by line number, which would swap callers and callees.
func splitInlined(src *profile.Profile) {
	split := make(map[*profile.Location][]*profile.Location, len(src.Location))
	var all []*profile.Location
	for _, location := range src.Location {
		for i := range max(len(location.Line), 1) {
			one := *location
			one.ID, one.Line = uint64(len(all)+1), location.Line[i:min(i+1, len(location.Line))]
			all, split[location] = append(all, &one), append(split[location], &one)
		}
	}
	src.Location = all
	for _, s := range src.Sample {
		stack := make([]*profile.Location, 0, len(s.Location))
		for _, location := range s.Location {
			stack = append(stack, split[location]...)
		}
		s.Location = stack
	}
}
