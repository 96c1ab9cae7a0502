// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/dictionary"
)

var profilesShape = shape[pprofile.Profiles]{signal: Profiles, newBatch: pprofile.NewProfiles, stack: stackProfiles, finish: shareDictionary}

func stackProfiles(w *walk, output func(int) pprofile.Profiles) func(pprofile.Profiles) {
	profiles := newTier[pprofile.Profile, pprofile.ProfilesSlice](w)
	scopes := containerOf[pprofile.ScopeProfilesSlice](profiles, pprofile.ScopeProfiles.Profiles, copyScope)
	resources := containerOf[pprofile.ResourceProfilesSlice](scopes, pprofile.ResourceProfiles.ScopeProfiles, copyResource)
	run := batchOf(resources, pprofile.Profiles.ResourceProfiles, output, func(r pprofile.ResourceProfiles) {
		w.resourceProfiles = r
		above, at := w.openResource(r.Resource(), r.SchemaUrl())
		for _, s := range r.ScopeProfiles().All() {
			w.scopeProfiles = s
			f, at := w.openScope(s.Scope(), s.SchemaUrl(), above)
			for _, w.profile = range s.Profiles().All() {
				w.takeOne(recordLevel, pcommon.Map{}, f) // its attributes are in the dictionary, and left to OTTL
			}
			profiles.conclude(at, s.Profiles())
		}
		scopes.conclude(at, r.ScopeProfiles())
	})
	return func(batch pprofile.Profiles) {
		w.dictionary = batch.Dictionary()
		run(batch)
	}
}

// shareDictionary gives each part the entries that its own profiles use, and no others.
func shareDictionary(incoming pprofile.Profiles, result Result[pprofile.Profiles]) {
	source := incoming.Dictionary()
	if len(result.Parts) > 0 && result.Parts[0].Output == 0 && result.Parts[0].Items < result.Items {
		source = pprofile.NewProfilesDictionary()
		incoming.Dictionary().MoveTo(source)
	}
	for _, part := range result.Parts {
		if part.Output != 0 || part.Items < result.Items {
			dictionary.Extract(source, part.Batch)
		}
	}
}
