// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package dictionary

import (
	"regexp"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// extractStrings fills the string table of batch, whose other tables are complete and still refer to source.
//
// The value of an attribute, or a key inside it, may itself be an index into the strings, and pdata has no way
// to change such an index. If the batch has one, every string keeps its place, and the unused ones are left empty.
func extractStrings(source pcommon.StringSlice, batch pprofile.Profiles) {
	target := batch.Dictionary().StringTable()
	fixed := indicesInValues(batch)
	if len(fixed) == 0 {
		strings := emptyTable(source.Len(), func(old int) { target.Append(source.At(old)) })
		relinkStrings(batch, strings.index)
		return
	}

	target.FromRaw(make([]string, source.Len()))
	keep := func(i int32) int32 {
		if i >= 0 && int(i) < source.Len() {
			target.SetAt(int(i), source.At(int(i)))
		}
		return i
	}
	for _, i := range fixed {
		keep(i)
	}
	relinkStrings(batch, keep)
}

// relinkStrings replaces each index into the strings that pdata exposes.
func relinkStrings(batch pprofile.Profiles, relink func(old int32) int32) {
	relink(0) // Index 0 means "unset", so it keeps its place.
	d := batch.Dictionary()
	for _, a := range d.AttributeTable().All() {
		a.SetKeyStrindex(relink(a.KeyStrindex()))
		a.SetUnitStrindex(relink(a.UnitStrindex()))
	}
	for _, f := range d.FunctionTable().All() {
		f.SetNameStrindex(relink(f.NameStrindex()))
		f.SetSystemNameStrindex(relink(f.SystemNameStrindex()))
		f.SetFilenameStrindex(relink(f.FilenameStrindex()))
	}
	for _, m := range d.MappingTable().All() {
		m.SetFilenameStrindex(relink(m.FilenameStrindex()))
	}
	for p := range profiles(batch) {
		for _, v := range []pprofile.ValueType{p.SampleType(), p.PeriodType()} {
			v.SetTypeStrindex(relink(v.TypeStrindex()))
			v.SetUnitStrindex(relink(v.UnitStrindex()))
		}
	}
}

// indexField matches the two fields of OTLP JSON through which an attribute refers to a string.
// Text inside a JSON string cannot match, because its quotes are escaped.
var indexField = regexp.MustCompile(`"(?:stringValueStrindex|keyStrindex)":(\d+)`)

// indicesInValues lists the indices into the strings that the batch's attributes hold. pdata shows such a
// value as empty and such a key as "", and gives the index away only when it encodes them. So whatever
// looks like that is copied to the attribute table of a scratch batch, which is then encoded as JSON.
func indicesInValues(batch pprofile.Profiles) []int32 {
	scratch := pprofile.NewProfiles()
	suspects := scratch.Dictionary().AttributeTable()
	for _, a := range batch.Dictionary().AttributeTable().All() {
		if mayHoldIndex(a.Value()) {
			a.Value().CopyTo(suspects.AppendEmpty().Value())
		}
	}
	// A receiver resolves the indices in these maps, but encoding a batch writes them back into it.
	examine := func(attributes pcommon.Map) {
		if mapMayHoldIndex(attributes) {
			attributes.CopyTo(suspects.AppendEmpty().Value().SetEmptyMap())
		}
	}
	for _, resource := range batch.ResourceProfiles().All() {
		examine(resource.Resource().Attributes())
		for _, scope := range resource.ScopeProfiles().All() {
			examine(scope.Scope().Attributes())
		}
	}

	// Encoding into memory fails only on the attributes of resources and scopes, and the scratch batch has none.
	encoded, _ := new(pprofile.JSONMarshaler).MarshalProfiles(scratch)
	var indices []int32
	for _, match := range indexField.FindAllSubmatch(encoded, -1) {
		if i, _ := strconv.ParseInt(string(match[1]), 10, 32); i > 0 {
			indices = append(indices, int32(i))
		}
	}
	return indices
}

func mayHoldIndex(v pcommon.Value) bool {
	switch v.Type() {
	case pcommon.ValueTypeEmpty:
		return true
	case pcommon.ValueTypeMap:
		return mapMayHoldIndex(v.Map())
	case pcommon.ValueTypeSlice:
		for _, element := range v.Slice().All() {
			if mayHoldIndex(element) {
				return true
			}
		}
	}
	return false
}

func mapMayHoldIndex(m pcommon.Map) bool {
	for key, v := range m.All() {
		if key == "" || mayHoldIndex(v) {
			return true
		}
	}
	return false
}
