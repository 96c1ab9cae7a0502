// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"crypto/sha256"
	"fmt"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
)

// convert makes OTLP of one file of a snapshot. It changes src.
func convert(src *profile.Profile, t task, file profilestore.Profile, version string) (pprofile.Profiles, error) {
	if src.TimeNanos == 0 {
		src.TimeNanos = t.snapshot.Time.UnixNano()
	}
	converted, err := translate(src)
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
	return converted, nil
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
