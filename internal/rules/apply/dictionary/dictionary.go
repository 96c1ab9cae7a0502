// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package dictionary builds the dictionary for some of the profiles of a batch.
package dictionary

import (
	"iter"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// Extract fills the empty dictionary of batch with the entries of source that its
// profiles use, and points their indices at the copies. It does not change source.
func Extract(source pprofile.ProfilesDictionary, batch pprofile.Profiles) {
	x := newExtraction(source, batch.Dictionary())
	for profile := range profiles(batch) {
		x.profile(profile)
	}
	extractStrings(source.StringTable(), batch)
}

func profiles(batch pprofile.Profiles) iter.Seq[pprofile.Profile] {
	return func(yield func(pprofile.Profile) bool) {
		for _, resource := range batch.ResourceProfiles().All() {
			for _, scope := range resource.ScopeProfiles().All() {
				for _, profile := range scope.Profiles().All() {
					if !yield(profile) {
						return
					}
				}
			}
		}
	}
}

// A table copies the entries of one kind, each when it is first used.
type table struct {
	moved  []int32 // the new index by the old one, or notCopied
	size   int32
	append func(old int)
}

const notCopied = -1

func emptyTable(oldSize int, appendCopy func(old int)) table {
	return table{moved: slices.Repeat([]int32{notCopied}, oldSize), append: appendCopy}
}

// index returns the new index of an entry. An index that was out of range stays so, as no table grows.
func (t *table) index(old int32) int32 {
	if old < 0 || int(old) >= len(t.moved) {
		return old
	}
	if t.moved[old] == notCopied {
		t.moved[old] = t.size
		t.size++
		t.append(int(old))
	}
	return t.moved[old]
}

func (t *table) indices(list pcommon.Int32Slice) {
	for i := range list.Len() {
		list.SetAt(i, t.index(list.At(i)))
	}
}

type entries[E any] interface {
	Len() int
	At(int) E
	AppendEmpty() E
}

// newTable calls relink on each copy, to point it into the new dictionary.
func newTable[E interface{ CopyTo(E) }, L entries[E]](from, to L, relink func(E)) table {
	return emptyTable(from.Len(), func(old int) {
		entry := to.AppendEmpty()
		from.At(old).CopyTo(entry)
		relink(entry)
	})
}

// An extraction copies every table but the strings.
type extraction struct {
	attributes, functions, mappings, locations, stacks, links table
}

func newExtraction(from, to pprofile.ProfilesDictionary) *extraction {
	x := &extraction{}
	x.attributes = newTable(from.AttributeTable(), to.AttributeTable(), func(pprofile.KeyValueAndUnit) {})
	x.functions = newTable(from.FunctionTable(), to.FunctionTable(), func(pprofile.Function) {})
	x.mappings = newTable(from.MappingTable(), to.MappingTable(), func(m pprofile.Mapping) { x.attributes.indices(m.AttributeIndices()) })
	x.locations = newTable(from.LocationTable(), to.LocationTable(), func(l pprofile.Location) {
		l.SetMappingIndex(x.mappings.index(l.MappingIndex()))
		x.attributes.indices(l.AttributeIndices())
		for _, line := range l.Lines().All() {
			line.SetFunctionIndex(x.functions.index(line.FunctionIndex()))
		}
	})
	x.stacks = newTable(from.StackTable(), to.StackTable(), func(s pprofile.Stack) { x.locations.indices(s.LocationIndices()) })
	x.links = newTable(from.LinkTable(), to.LinkTable(), func(pprofile.Link) {})

	// Index 0 means "unset", so it keeps its place. Each table here refers only to those before it.
	for _, t := range []*table{&x.attributes, &x.functions, &x.mappings, &x.locations, &x.stacks, &x.links} {
		t.index(0)
	}
	return x
}

func (x *extraction) profile(p pprofile.Profile) {
	x.attributes.indices(p.AttributeIndices())
	for _, s := range p.Samples().All() {
		s.SetStackIndex(x.stacks.index(s.StackIndex()))
		s.SetLinkIndex(x.links.index(s.LinkIndex()))
		x.attributes.indices(s.AttributeIndices())
	}
}
