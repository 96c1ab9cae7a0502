// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cost

import (
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
)

// The costs of decoded messages, without their contents. TestEstimateFollowsPdata holds them to pdata's.
const (
	// listItem is a span, a log record, a data point or the like.
	listItem = 256
	// attribute is a key and its value.
	attribute = 96
	// single is a message that is not in a list, or is the first of one.
	single = 64
	// bucket is one count of an exponential histogram, in a slice that grows as it is read. Most are sent as one byte.
	bucket = 12
)

const (
	// Of a list, the first few items are read, and then one in each stretch of sampleBytes.
	// Reading every item would cost a tenth of what decoding does.
	sampleFirst = 3
	sampleBytes = 32 << 10
	// maxDepth bounds the recursion. Whatever lies deeper counts as text.
	maxDepth = 32
)

// An attribute is a message with text in field 1, and in field 2 a message that has one field.
const (
	keyTag   = 1<<3 | uint64(protowire.BytesType)
	valueTag = 2<<3 | uint64(protowire.BytesType)
)

// The buckets of an exponential histogram are a message with at most a number in field 1, and bytes in field 2.
const (
	offsetTag = 1<<3 | uint64(protowire.VarintType)
	countsTag = 2<<3 | uint64(protowire.BytesType)
)

// protobufReader reads the wire format forwards, across the buffers of a body.
type protobufReader struct {
	// buffers holds those after current.
	buffers mem.BufferSlice
	// current is the buffer that begins at offset start of the body.
	current []byte
	start   int
	offset  int
}

// message is what reading one message found.
type message struct {
	// cost is that of the messages inside it.
	cost        int64
	fields      int
	isAttribute bool
}

// list gathers the items of one repeated field that were read, to stand for those that are skipped.
type list struct {
	tag                      uint64
	read                     int64
	bytes, ownCost, contents int64
	skippedBytes             int64
}

// message reads up to end, and reports whether that was a well-formed message. The wire
// format does not tell a nested message from text, so whatever reads as a message is taken for one.
func (r *protobufReader) message(end, depth int) (m message, ok bool) {
	var items list
	var hasKey, hasValue bool
	var valueCost, counts int64
	mayBeBuckets := true
	for r.offset < end {
		tag, length, ok := r.field(end)
		if !ok {
			return message{}, false
		}
		m.fields++
		mayBeBuckets = mayBeBuckets && (tag == offsetTag || tag == countsTag)
		fieldEnd := r.offset + length
		if protowire.Type(tag&7) == protowire.BytesType && depth < maxDepth {
			if tag != items.tag {
				items = list{tag: tag}
			}
			nested, own := r.item(&items, length, depth)
			m.cost += own + nested.cost
			hasKey = hasKey || tag == keyTag
			if tag == valueTag && nested.fields == 1 {
				hasValue = true
				valueCost = own
			}
			if tag == countsTag && own == 0 {
				counts = int64(length)
			}
		}
		r.offset = fieldEnd
	}
	if m.fields == 2 && hasKey && hasValue {
		m.isAttribute = true
		m.cost -= valueCost
	}
	if mayBeBuckets {
		m.cost += counts * bucket
	}
	return m, true
}

// item returns what a length-delimited field holds, and the cost of the field itself.
func (r *protobufReader) item(items *list, length, depth int) (nested message, own int64) {
	items.skippedBytes += int64(length) + 2
	if items.read >= sampleFirst && items.skippedBytes < sampleBytes {
		return message{cost: items.contents * int64(length) / max(items.bytes, 1)}, items.ownCost / (items.read - 1)
	}
	nested, isMessage := r.message(r.offset+length, depth+1)
	switch {
	case nested.isAttribute:
		own = attribute
	case isMessage && items.read > 0:
		own = listItem
	case isMessage && length > 0:
		own = single
	}
	if items.read > 0 {
		items.ownCost += own
	}
	items.read++
	items.bytes += int64(length)
	items.contents += nested.cost
	items.skippedBytes = 0
	return nested, own
}

// field reads a field's head, and returns how many of its bytes follow.
func (r *protobufReader) field(end int) (tag uint64, length int, ok bool) {
	tag, ok = r.varint(end)
	if !ok || tag>>3 == 0 {
		return 0, 0, false
	}
	var rest uint64
	switch protowire.Type(tag & 7) {
	case protowire.VarintType:
		_, ok = r.varint(end)
	case protowire.Fixed32Type:
		rest = 4
	case protowire.Fixed64Type:
		rest = 8
	case protowire.BytesType:
		rest, ok = r.varint(end)
	default:
		ok = false
	}
	return tag, int(rest), ok && rest <= uint64(end-r.offset)
}

func (r *protobufReader) varint(end int) (value uint64, ok bool) {
	for shift := 0; shift < 64 && r.offset < end; shift += 7 {
		for r.offset >= r.start+len(r.current) {
			r.start += len(r.current)
			r.current = r.buffers[0].ReadOnlyData()
			r.buffers = r.buffers[1:]
		}
		b := r.current[r.offset-r.start]
		r.offset++
		value |= uint64(b&0x7f) << shift
		if b < 0x80 {
			return value, true
		}
	}
	return 0, false
}
