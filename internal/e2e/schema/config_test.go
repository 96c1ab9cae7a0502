// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package schema

import (
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

func TestSchemaHasTheKeysTypesAndDefaultsOfTheConfig(t *testing.T) {
	forEachComponent(t, func(t *testing.T, s subject) {
		compare(t, s.section, reflect.ValueOf(s.factory.CreateDefaultConfig()), s.schema, nil)
	})
}

func TestSchemasListEveryKindOfProfile(t *testing.T) {
	var kinds []string
	for _, kind := range profilestore.Kinds() {
		kinds = append(kinds, string(kind))
	}
	forEachComponent(t, func(t *testing.T, s subject) {
		if s.factory.Type().String() == "selfprofiler" {
			assert.Equal(t, kinds, s.schema.Properties["profiles"].Items.Enum)
		}
	})
}

// compare takes a value of the default config. Its default in the schema is its own, or else the one that its parent gives.
func compare(t *testing.T, key string, value reflect.Value, schema *node, stated any) {
	if value.Kind() == reflect.Pointer && value.IsNil() {
		value = reflect.New(value.Type().Elem())
	}
	value = reflect.Indirect(value)
	if schema.Default != nil {
		stated = schema.Default
	}
	require.Equal(t, jsonType(value.Type()), schema.Type, key)
	switch schema.Type {
	case "":
	case "object":
		fields := fieldsByKey(value)
		require.ElementsMatch(t, slices.Collect(maps.Keys(fields)), slices.Collect(maps.Keys(schema.Properties)), key)
		defaults, _ := stated.(map[string]any)
		for name, field := range fields {
			compare(t, key+"::"+name, field, schema.Properties[name], defaults[name])
		}
	case "array":
		compareDefault(t, key, value, stated)
		compare(t, key+"::0", reflect.New(value.Type().Elem()), schema.Items, nil)
	default:
		compareDefault(t, key, value, stated)
		assert.Equal(t, value.Type() == reflect.TypeFor[time.Duration](), schema.Pattern != "", "%s: only a duration has a pattern", key)
	}
}

func compareDefault(t *testing.T, key string, value reflect.Value, stated any) {
	if stated == nil {
		assert.Empty(t, value.Interface(), "%s has a default that the schema lacks", key)
		return
	}
	if want, ok := reflect.TypeAssert[time.Duration](value); ok {
		got, err := time.ParseDuration(stated.(string))
		require.NoError(t, err, key)
		assert.Equal(t, want, got, key)
		return
	}
	want, err := json.Marshal(value.Interface())
	require.NoError(t, err)
	got, err := json.Marshal(stated)
	require.NoError(t, err)
	assert.JSONEq(t, string(want), string(got), key)
}

func jsonType(goType reflect.Type) string {
	switch {
	case goType == reflect.TypeFor[configoptional.Optional[confighttp.ServerConfig]]():
		return "" // The schema takes anything here.
	case goType == reflect.TypeFor[time.Duration](), reflect.PointerTo(goType).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "string"
	}
	switch goType.Kind() {
	case reflect.Struct:
		return "object"
	case reflect.Slice:
		return "array"
	case reflect.Bool:
		return "boolean"
	case reflect.Int, reflect.Int64:
		return "integer"
	case reflect.Float64:
		return "number"
	default:
		return goType.Kind().String()
	}
}

func fieldsByKey(config reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for field, value := range config.Fields() {
		key, option, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		switch {
		case option == "squash":
			maps.Copy(fields, fieldsByKey(value))
		case field.IsExported():
			fields[key] = value
		}
	}
	return fields
}
