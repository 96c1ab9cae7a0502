// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package cost estimates the memory that a request takes once it is decoded, without decoding it.
//
// Size alone tells little: an ordinary span takes a few times its bytes, and an empty one
// a hundred times. So the estimate also counts the objects that decoding will make. It
// needs no schema, and works for any protobuf, JSON or line-based body.
package cost

import (
	"bytes"

	"google.golang.org/grpc/mem"
)

const (
	// copies counts the body, the receiver's own copy of it, and the strings that are decoded from that.
	copies = 3
	// textObject is the cost of a JSON object, or of a line of text.
	textObject = 192
)

// Estimate returns the bytes that body and its decoded form take together.
func Estimate(body mem.BufferSlice) int64 {
	size := body.Len()
	r := protobufReader{buffers: body}
	if m, ok := r.message(size, 0); ok {
		return copies*int64(size) + m.cost
	}
	objects := count(body, '{')
	if objects == 0 {
		objects = count(body, '\n')
	}
	return copies*int64(size) + objects*textObject
}

// Guess is for a body of which only the size is known. It assumes ordinary telemetry.
func Guess(size int64) int64 { return 8 * size }

func count(body mem.BufferSlice, c byte) (n int64) {
	for _, buffer := range body {
		n += int64(bytes.Count(buffer.ReadOnlyData(), []byte{c}))
	}
	return n
}
