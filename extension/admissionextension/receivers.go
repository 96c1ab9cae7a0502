// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/metadata"
)

// defaultMaxGRPCMessage is gRPC's own limit on a message.
const defaultMaxGRPCMessage = 4 * mib

// server is the part of a receiver's HTTP or gRPC settings that concerns the door.
type server struct {
	// gRPC reads and decompresses a message in one step, so this limit is all that is known of its size beforehand.
	MaxRecvMsgSizeMiB int64        `mapstructure:"max_recv_msg_size_mib"`
	Middlewares       []middleware `mapstructure:"middlewares"`

	key string
}

type middleware struct {
	ID component.ID `mapstructure:"id"`
}

// serversThatName searches the part of the collector's config under key for servers that have the middleware id.
func serversThatName(id component.ID, key string, config any) (found []server) {
	section, ok := config.(map[string]any)
	if !ok {
		return nil
	}
	s := server{key: key}
	err := confmap.NewFromStringMap(section).Unmarshal(&s, confmap.WithIgnoreUnused())
	if err == nil && slices.Contains(s.Middlewares, middleware{id}) {
		found = append(found, s)
	}
	for name, child := range section {
		found = append(found, serversThatName(id, key+confmap.KeyDelimiter+name, child)...)
	}
	return found
}

// validate refuses two doors on one server, at which gRPC would panic.
func (s server) validate() error {
	doors := 0
	for _, m := range s.Middlewares {
		if m.ID.Type() == metadata.Type {
			doors++
		}
	}
	if doors > 1 {
		return fmt.Errorf("'%s::middlewares' must name only one admission extension, and only once", s.key)
	}
	return nil
}
