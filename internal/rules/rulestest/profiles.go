// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rulestest

import (
	"fmt"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// tableSize is the number of entries in each table of a dictionary. The first is the zero value.
const tableSize = 12

func (g *Generator) index() int32 { return g.rand.Int32N(tableSize) }

func (g *Generator) dictionary(d pprofile.ProfilesDictionary) {
	d.StringTable().Append("", "k0", "k1", "k2")
	text := func(kind string) int32 {
		d.StringTable().Append(fmt.Sprint(kind, g.stamp().AsTime().UnixNano()))
		return int32(d.StringTable().Len() - 1)
	}
	for i := range tableSize {
		attribute, function, mapping := d.AttributeTable().AppendEmpty(), d.FunctionTable().AppendEmpty(), d.MappingTable().AppendEmpty()
		location, stack, link := d.LocationTable().AppendEmpty(), d.StackTable().AppendEmpty(), d.LinkTable().AppendEmpty()
		if i == 0 {
			continue
		}
		attribute.SetKeyStrindex(1 + g.rand.Int32N(3))
		attribute.SetUnitStrindex(text("unit"))
		g.value(attribute.Value())
		function.SetNameStrindex(text("function"))
		function.SetSystemNameStrindex(text("symbol"))
		function.SetFilenameStrindex(text("file"))
		mapping.SetFilenameStrindex(text("binary"))
		mapping.AttributeIndices().Append(g.index())
		location.SetMappingIndex(g.index())
		location.SetAddress(uint64(i))
		location.AttributeIndices().Append(g.index())
		location.Lines().AppendEmpty().SetFunctionIndex(g.index())
		stack.LocationIndices().Append(g.index(), g.index())
		link.SetSpanID(pcommon.SpanID{byte(i)})
	}
}

func (g *Generator) profiles() pprofile.Profiles {
	pd := pprofile.NewProfiles()
	g.dictionary(pd.Dictionary())
	for range 1 + g.children() {
		r := pd.ResourceProfiles().AppendEmpty()
		g.resource(r.Resource(), r.SetSchemaUrl)
		for range g.children() {
			s := r.ScopeProfiles().AppendEmpty()
			g.scope(s.Scope(), s.SetSchemaUrl)
			for range g.children() {
				p := s.Profiles().AppendEmpty()
				p.SetTime(g.stamp())
				p.SetPeriod(g.integer())
				p.SetDurationNano(uint64(g.integer()))
				p.SetOriginalPayloadFormat(g.text())
				p.AttributeIndices().Append(g.index(), g.index())
				for _, t := range []pprofile.ValueType{p.SampleType(), p.PeriodType()} {
					t.SetTypeStrindex(g.index())
					t.SetUnitStrindex(g.index())
				}
				for range g.children() {
					sample := p.Samples().AppendEmpty()
					sample.SetStackIndex(g.index())
					sample.SetLinkIndex(g.index())
					sample.AttributeIndices().Append(g.index())
					sample.Values().Append(g.integer())
				}
			}
		}
	}
	return pd
}

// A resolver spells out what indices refer to, and remembers which entries it has read.
type resolver struct {
	dictionary pprofile.ProfilesDictionary
	out        strings.Builder
	read       map[string]bool
}

func entry[E any](r *resolver, table string, at func(int) E, i int32) E {
	r.read[fmt.Sprint(table, i)] = true
	return at(int(i))
}

func (r *resolver) text(i int32) string { return entry(r, "string", r.dictionary.StringTable().At, i) }

func (r *resolver) attributes(indices pcommon.Int32Slice) {
	for _, i := range indices.All() {
		a := entry(r, "attribute", r.dictionary.AttributeTable().At, i)
		fmt.Fprintf(&r.out, " %s=%#v %s", r.text(a.KeyStrindex()), a.Value().AsRaw(), r.text(a.UnitStrindex()))
	}
}

func (r *resolver) sample(s pprofile.Sample) {
	d := r.dictionary
	fmt.Fprint(&r.out, "\n   sample ", s.Values().AsRaw(), entry(r, "link", d.LinkTable().At, s.LinkIndex()).SpanID())
	r.attributes(s.AttributeIndices())
	for _, i := range entry(r, "stack", d.StackTable().At, s.StackIndex()).LocationIndices().All() {
		location := entry(r, "location", d.LocationTable().At, i)
		mapping := entry(r, "mapping", d.MappingTable().At, location.MappingIndex())
		fmt.Fprintf(&r.out, " at %d in %s", location.Address(), r.text(mapping.FilenameStrindex()))
		r.attributes(location.AttributeIndices())
		r.attributes(mapping.AttributeIndices())
		for _, line := range location.Lines().All() {
			f := entry(r, "function", d.FunctionTable().At, line.FunctionIndex())
			fmt.Fprintf(&r.out, " %s %s %s", r.text(f.NameStrindex()), r.text(f.SystemNameStrindex()), r.text(f.FilenameStrindex()))
		}
	}
}

// resolve returns all that the generator sets, in a form that does not depend on the order of the dictionary.
func resolve(pd pprofile.Profiles) *resolver {
	r := &resolver{dictionary: pd.Dictionary(), read: map[string]bool{}}
	for _, rp := range pd.ResourceProfiles().All() {
		fmt.Fprintf(&r.out, "\nresource %#v %d %q", rp.Resource().Attributes().AsRaw(), rp.Resource().DroppedAttributesCount(), rp.SchemaUrl())
		for _, sp := range rp.ScopeProfiles().All() {
			s := sp.Scope()
			fmt.Fprintf(&r.out, "\n scope %q %q %#v %d %q", s.Name(), s.Version(), s.Attributes().AsRaw(), s.DroppedAttributesCount(), sp.SchemaUrl())
			for _, p := range sp.Profiles().All() {
				fmt.Fprintf(&r.out, "\n  profile %d %d %d %q", p.Time(), p.Period(), p.DurationNano(), p.OriginalPayloadFormat())
				for _, t := range []pprofile.ValueType{p.SampleType(), p.PeriodType()} {
					fmt.Fprintf(&r.out, " %s/%s", r.text(t.TypeStrindex()), r.text(t.UnitStrindex()))
				}
				r.attributes(p.AttributeIndices())
				for _, sample := range p.Samples().All() {
					r.sample(sample)
				}
			}
		}
	}
	return r
}

// Leftovers lists the entries of the dictionary that no profile uses, but for the first of each table.
func Leftovers(pd pprofile.Profiles) []string {
	d := pd.Dictionary()
	read := resolve(pd).read
	var unused []string
	for table, size := range map[string]int{
		"string": d.StringTable().Len(), "attribute": d.AttributeTable().Len(), "function": d.FunctionTable().Len(), "link": d.LinkTable().Len(),
		"mapping": d.MappingTable().Len(), "location": d.LocationTable().Len(), "stack": d.StackTable().Len(),
	} {
		for i := 1; i < size; i++ {
			if name := fmt.Sprint(table, i); !read[name] {
				unused = append(unused, name)
			}
		}
	}
	return unused
}
