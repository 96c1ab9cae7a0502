// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build !linux

package cappedprocessreceiver

import (
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/portable"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

func openSource(string, *zap.Logger) (source.Source, error) { return portable.System{}, nil }
