// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"encoding/binary"
	"strings"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// entryBytes is about what an entry of a table, or a sample, takes in a request besides its text and its indices.
const entryBytes = 16

// dictionary fills the tables of one request with what its samples refer to, each entry once.
type dictionary struct {
	tables pprofile.ProfilesDictionary
	// size estimates the encoded bytes of the tables.
	size int

	strings    map[string]int32
	attributes map[[2]int32]int32
	mappings   map[*profile.Mapping]int32
	functions  map[*profile.Function]int32
	locations  map[*profile.Location]int32
	stacks     map[string]int32

	// These two buffers are reused for each stack.
	indices []int32
	key     []byte
}

func newDictionary(tables pprofile.ProfilesDictionary) *dictionary {
	// OTLP reserves index 0 of each table for the empty value.
	tables.StringTable().Append("")
	tables.AttributeTable().AppendEmpty()
	tables.MappingTable().AppendEmpty()
	tables.FunctionTable().AppendEmpty()
	tables.LocationTable().AppendEmpty()
	tables.StackTable().AppendEmpty()
	tables.LinkTable().AppendEmpty()
	return &dictionary{
		tables:     tables,
		strings:    map[string]int32{"": 0},
		attributes: map[[2]int32]int32{},
		mappings:   map[*profile.Mapping]int32{nil: 0},
		functions:  map[*profile.Function]int32{},
		locations:  map[*profile.Location]int32{},
		stacks:     map[string]int32{"": 0},
	}
}

func (d *dictionary) string(text string) int32 {
	if index, ok := d.strings[text]; ok {
		return index
	}
	index := int32(d.tables.StringTable().Len())
	d.strings[text] = index
	d.size += entryBytes + len(text)
	// Protobuf decoders refuse a whole request for one string that is not UTF-8.
	d.tables.StringTable().Append(strings.ToValidUTF8(text, "\uFFFD"))
	return index
}

func (d *dictionary) attribute(key, value string) int32 {
	pair := [2]int32{d.string(key), d.string(value)}
	if index, ok := d.attributes[pair]; ok {
		return index
	}
	index, attribute := d.newAttribute(key)
	d.attributes[pair] = index
	d.size += len(value)
	attribute.Value().SetStr(d.tables.StringTable().At(int(pair[1])))
	return index
}

func (d *dictionary) newAttribute(key string) (int32, pprofile.KeyValueAndUnit) {
	index := int32(d.tables.AttributeTable().Len())
	d.size += entryBytes
	attribute := d.tables.AttributeTable().AppendEmpty()
	attribute.SetKeyStrindex(d.string(key))
	return index, attribute
}

func (d *dictionary) mapping(from *profile.Mapping) int32 {
	if index, ok := d.mappings[from]; ok {
		return index
	}
	index := int32(d.tables.MappingTable().Len())
	d.mappings[from] = index
	d.size += 2 * entryBytes
	to := d.tables.MappingTable().AppendEmpty()
	to.SetMemoryStart(from.Start)
	to.SetMemoryLimit(from.Limit)
	to.SetFileOffset(from.Offset)
	to.SetFilenameStrindex(d.string(from.File))
	if from.BuildID != "" {
		to.AttributeIndices().Append(d.attribute("process.executable.build_id.gnu", from.BuildID))
	}
	for _, flag := range []struct {
		key string
		set bool
	}{
		{"pprof.mapping.has_functions", from.HasFunctions},
		{"pprof.mapping.has_filenames", from.HasFilenames},
		{"pprof.mapping.has_line_numbers", from.HasLineNumbers},
		{"pprof.mapping.has_inline_frames", from.HasInlineFrames},
	} {
		if flag.set {
			flagIndex, attribute := d.newAttribute(flag.key)
			attribute.Value().SetBool(true)
			to.AttributeIndices().Append(flagIndex)
		}
	}
	return index
}

func (d *dictionary) function(from *profile.Function) int32 {
	if index, ok := d.functions[from]; ok {
		return index
	}
	index := int32(d.tables.FunctionTable().Len())
	d.functions[from] = index
	d.size += entryBytes
	to := d.tables.FunctionTable().AppendEmpty()
	to.SetNameStrindex(d.string(from.Name))
	to.SetSystemNameStrindex(d.string(from.SystemName))
	to.SetFilenameStrindex(d.string(from.Filename))
	to.SetStartLine(from.StartLine)
	return index
}

func (d *dictionary) location(from *profile.Location) int32 {
	if index, ok := d.locations[from]; ok {
		return index
	}
	index := int32(d.tables.LocationTable().Len())
	d.locations[from] = index
	d.size += entryBytes * (1 + len(from.Line))
	to := d.tables.LocationTable().AppendEmpty()
	to.SetMappingIndex(d.mapping(from.Mapping))
	to.SetAddress(from.Address)
	for _, call := range from.Line {
		line := to.Lines().AppendEmpty()
		line.SetFunctionIndex(d.function(call.Function))
		line.SetLine(call.Line)
		line.SetColumn(call.Column)
	}
	return index
}

func (d *dictionary) stack(locations []*profile.Location) int32 {
	d.indices = d.indices[:0]
	for _, location := range locations {
		d.indices = append(d.indices, d.location(location))
	}
	d.key = appendIndices(d.key[:0], d.indices...)
	if index, ok := d.stacks[string(d.key)]; ok {
		return index
	}
	index := int32(d.tables.StackTable().Len())
	d.stacks[string(d.key)] = index
	d.size += entryBytes + len(d.key)
	d.tables.StackTable().AppendEmpty().LocationIndices().FromRaw(d.indices)
	return index
}

// appendIndices encodes indices as protobuf does, to make a map's key of them.
func appendIndices(key []byte, indices ...int32) []byte {
	for _, index := range indices {
		key = binary.AppendUvarint(key, uint64(index))
	}
	return key
}
