// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
)

// defaultMaxGRPCMessage is gRPC's own limit on a message.
const defaultMaxGRPCMessage = 4 * mib

// grpcServer is the part of a configgrpc.ServerConfig that the gate needs.
type grpcServer struct {
	MaxRecvMsgSizeMiB int64        `mapstructure:"max_recv_msg_size_mib"`
	Middlewares       []middleware `mapstructure:"middlewares"`
}

type middleware struct {
	ID component.ID `mapstructure:"id"`
}

// largestGRPCMessage searches a part of the collector's config for gRPC servers that name
// the middleware id, and returns their highest limit on a message. gRPC reads and
// decompresses a message in one step, so that limit is all that is known of its size beforehand.
func largestGRPCMessage(config any, id component.ID) (largest int64) {
	section, ok := config.(map[string]any)
	if !ok {
		return 0
	}
	var server grpcServer
	err := confmap.NewFromStringMap(section).Unmarshal(&server, confmap.WithIgnoreUnused())
	if err == nil && slices.Contains(server.Middlewares, middleware{id}) {
		largest = min(server.MaxRecvMsgSizeMiB, maxLimitMiB) * mib
	}
	for _, child := range section {
		largest = max(largest, largestGRPCMessage(child, id))
	}
	return largest
}
