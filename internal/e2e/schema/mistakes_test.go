// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package schema

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

// A misspelt key, and a value just past each enum and bound, must be refused by the schema.
// The component must refuse it too, or an editor would mark a config that works.
func TestWhatBreaksTheSchemaIsRefusedByTheComponent(t *testing.T) {
	text, err := os.ReadFile("testdata/valid.yaml")
	require.NoError(t, err)
	forEachComponent(t, func(t *testing.T, s subject) {
		configs := s.configsInText(t, string(text))
		require.NotEmpty(t, configs)
		for _, valid := range configs {
			require.NoError(t, s.validator.Validate(valid))
			require.NoError(t, s.load(valid))
			all := mistakes(s.schema, valid)
			for what, config := range all {
				require.Error(t, s.validator.Validate(config), "the schema takes %s", what)
				require.Error(t, s.load(config.(map[string]any)), "the component takes %s", what)
			}
			t.Log(len(all), "mistakes")
		}
	})
}

// load does what the collector's "validate" does.
func (s subject) load(settings map[string]any) error {
	config := s.factory.CreateDefaultConfig()
	if err := confmap.NewFromStringMap(settings).Unmarshal(config); err != nil {
		return err
	}
	return confmap.Validate(config)
}

// mistakes returns copies of a valid value that each break one constraint, by what they break. The value may be nil.
func mistakes(schema *node, valid any) map[string]any {
	switch schema.Type {
	case "object":
		object, _ := valid.(map[string]any)
		return objectMistakes(schema, object)
	case "array":
		list, _ := valid.([]any)
		return listMistakes(schema, list)
	default:
		return scalarMistakes(schema)
	}
}

func objectMistakes(schema *node, valid map[string]any) map[string]any {
	with := func(key string, value any) map[string]any {
		changed := map[string]any{}
		maps.Copy(changed, valid)
		changed[key] = value
		return changed
	}
	found := map[string]any{"a misspelt key": with("misspelt", true)}
	for _, key := range schema.Required {
		without := with(key, nil)
		delete(without, key)
		found["no "+key] = without
	}
	for key, property := range schema.Properties {
		for what, value := range mistakes(property, valid[key]) {
			found[key+": "+what] = with(key, value)
		}
	}
	return found
}

func listMistakes(schema *node, valid []any) map[string]any {
	var first any
	if len(valid) > 0 {
		first = valid[0]
	} else if len(schema.Items.Enum) > 0 {
		first = schema.Items.Enum[0]
	}
	found := map[string]any{}
	for what, item := range mistakes(schema.Items, first) {
		found["an item with "+what] = []any{item}
	}
	if schema.MinItems > 0 {
		found["too few items"] = slices.Repeat([]any{first}, schema.MinItems-1)
	}
	if schema.MaxItems > 0 {
		found["too many items"] = slices.Repeat([]any{first}, schema.MaxItems+1)
	}
	if schema.UniqueItems {
		found["an item twice"] = []any{first, first}
	}
	return found
}

func scalarMistakes(schema *node) map[string]any {
	found := map[string]any{}
	if schema.Enum != nil || schema.Pattern != "" {
		found["an unknown word"] = "unknown"
	}
	if schema.Minimum != nil {
		found["too little"] = int(*schema.Minimum) - 1
	}
	if schema.ExclusiveMinimum != nil {
		found["too little"] = int(*schema.ExclusiveMinimum)
	}
	if schema.Maximum != nil {
		found["too much"] = int(*schema.Maximum) + 1
	}
	if schema.MinLength > 0 {
		found["too short a text"] = strings.Repeat("a", schema.MinLength-1)
	}
	if schema.MaxLength > 0 {
		found["too long a text"] = strings.Repeat("a", schema.MaxLength+1)
	}
	return found
}
