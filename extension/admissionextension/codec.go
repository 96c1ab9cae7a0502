// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// deferringCodec puts off decoding until the message has been admitted.
//
// The codec is the only hook of gRPC that sees a message's bytes, but it is not told whose
// they are, and its errors reach the client as permanent ones. So Unmarshal only keeps the
// bytes. gRPC's next step is to tell the stats handler, which has the call's context.
type deferringCodec struct {
	encoding.CodecV2

	mu sync.Mutex
	// pending maps each message that is still empty to its bytes.
	pending map[any]mem.BufferSlice
}

func newDeferringCodec(codec encoding.CodecV2) *deferringCodec {
	return &deferringCodec{CodecV2: codec, pending: map[any]mem.BufferSlice{}}
}

func (c *deferringCodec) Unmarshal(data mem.BufferSlice, message any) error {
	data.Ref()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending[message] = data
	return nil
}

// take returns the bytes of a message, which the caller must free. It has none if the server uses another codec.
func (c *deferringCodec) take(message any) (data mem.BufferSlice, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	data, ok = c.pending[message]
	delete(c.pending, message)
	return data, ok
}
