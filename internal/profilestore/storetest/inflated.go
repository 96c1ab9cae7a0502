// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package storetest

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
)

// EmptyEntries maps a name to the encoding of one entry of a profile, in as few bytes as it can have.
var EmptyEntries = map[string][]byte{
	"sample types": Field(1, nil),
	"samples":      Field(2, nil),
	"mappings":     Field(3, nil),
	"locations":    Field(4, nil),
	"functions":    Field(5, nil),
	"strings":      Field(6, nil),
}

// Field encodes a protobuf field that holds a message, a string or packed numbers.
func Field(number byte, payload []byte) []byte {
	head := binary.AppendUvarint([]byte{number<<3 | 2}, uint64(len(payload)))
	return append(head, payload...)
}

// Inflated makes a gzipped heap profile of one sample, followed by count copies of an
// encoded entry. It is small on disk, and large in the memory of a reader that has no bound.
func Inflated(entry []byte, count int) []byte {
	// A buffer takes all that is written, so nothing here fails.
	var file bytes.Buffer
	zipped := gzip.NewWriter(&file)
	_ = Heap(Sample{Stack: Decoded, Value: 1}).WriteUncompressed(zipped)
	_, _ = zipped.Write(bytes.Repeat(entry, count))
	_ = zipped.Close()
	return file.Bytes()
}
