// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/probe"
)

// NewFactory returns the factory of the admission extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(metadata.Type, createDefaultConfig, create, metadata.ExtensionStability)
}

func createDefaultConfig() component.Config {
	return &Config{MaxWait: 3 * time.Second}
}

func create(_ context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
	return newAdmission(set, cfg.(*Config), probe.Heap)
}
