// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

// Package schema holds each component's config.schema.json to the component itself.
package schema

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"

	"github.com/bulkhead-otel/bulkhead/connector/routingfilterconnector"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension"
	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension"
	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor"
	"github.com/bulkhead-otel/bulkhead/processor/routingfilterprocessor"
	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver"
)

var factories = map[string]component.Factory{
	"connector/routingfilterconnector":  routingfilterconnector.NewFactory(),
	"extension/admissionextension":      admissionextension.NewFactory(),
	"extension/selfprofilerextension":   selfprofilerextension.NewFactory(),
	"processor/ringclassifierprocessor": ringclassifierprocessor.NewFactory(),
	"processor/routingfilterprocessor":  routingfilterprocessor.NewFactory(),
	"receiver/cappedprocessreceiver":    cappedprocessreceiver.NewFactory(),
	"receiver/selfprofilerreceiver":     selfprofilerreceiver.NewFactory(),
}

// A node has the keywords of JSON Schema that mdatagen writes for us.
type node struct {
	Type                                     string
	Properties                               map[string]*node
	Items                                    *node
	Default                                  any
	Pattern                                  string
	Enum, Required                           []string
	Minimum, Maximum, ExclusiveMinimum       *float64
	MinLength, MaxLength, MinItems, MaxItems int
	UniqueItems                              bool
}

// A subject is a component with its schema.
type subject struct {
	// section is where a collector's config has the component, such as "receivers".
	section   string
	factory   component.Factory
	schema    *node
	validator *jsonschema.Schema
}

// forEachComponent finds the components by their metadata.yaml, so that a new one cannot be forgotten.
func forEachComponent(t *testing.T, test func(*testing.T, subject)) {
	root := rig.Root(t)
	for _, metadata := range rig.Glob(t, root, "*/*/metadata.yaml") {
		dir := filepath.Dir(metadata)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			require.Contains(t, factories, dir)
			kind, _, _ := strings.Cut(dir, "/")
			s := subject{section: kind + "s", factory: factories[dir]}
			path := filepath.Join(root, dir, "config.schema.json")
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, json.Unmarshal(text, &s.schema))
			s.validator, err = jsonschema.NewCompiler().Compile(path)
			require.NoError(t, err)
			test(t, s)
		})
	}
}
