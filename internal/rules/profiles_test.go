// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// dropSecret has a table drop the first of two profiles, and returns the strings that are left.
// The second profile has the one attribute, whose value is given in OTLP JSON.
func dropSecret(t *testing.T, value string, prepare func(pprofile.Profiles)) (pprofile.Profiles, []string) {
	pd, err := new(pprofile.JSONUnmarshaler).UnmarshalProfiles([]byte(`{
		"dictionary": {
			"stringTable": ["", "secret", "key", "a", "b"],
			"attributeTable": [{}, {"keyStrindex": 2, "value": {"stringValueStrindex": 1}}, {"keyStrindex": 2, "value": ` + value + `}]
		},
		"resourceProfiles": [{"scopeProfiles": [{"profiles": [{"attributeIndices": [1]}, {"period": 1, "attributeIndices": [2]}]}]}]
	}`))
	require.NoError(t, err)
	prepare(pd)
	countsOf(t, pd, drop("secret", `profile.period == 0`))
	require.Equal(t, 1, pd.ProfileCount())
	return pd, pd.Dictionary().StringTable().AsRaw()
}

func TestStringsKeepTheirPlacesIfAKeptValueIsAnIndex(t *testing.T) {
	for value, want := range map[string][]string{
		`{"stringValueStrindex": 4}`: {"", "", "key", "", "b"},
		`{"arrayValue": {"values": [{"intValue": 1}, {"stringValueStrindex": 3}]}}`:                                      {"", "", "key", "a", ""},
		`{"kvlistValue": {"values": [{"keyStrindex": 3, "value": {"intValue": 1}}]}}`:                                    {"", "", "key", "a", ""},
		`{"kvlistValue": {"values": [{"key": "k", "value": {"arrayValue": {"values": [{"stringValueStrindex": 4}]}}}]}}`: {"", "", "key", "", "b"},
		`{"stringValueStrindex": 9}`: {"", "", "key", "", ""},

		// These hold no index, although they look as if they might.
		`{}`: {"", "key"},
		`{"arrayValue": {"values": [{}, {"doubleValue": "NaN"}, {"stringValue": "\"keyStrindex\":1"}]}}`: {"", "key"},
	} {
		_, got := dropSecret(t, value, func(pprofile.Profiles) {})
		assert.Equal(t, want, got, value)
	}
}

// Encoding a batch turns the attributes of its resources and scopes into indices, in place.
func TestResourceAndScopeOfABatchThatWasEncodedReadAsBefore(t *testing.T) {
	pd, _ := dropSecret(t, `{"intValue": 1}`, func(pd pprofile.Profiles) {
		resource := pd.ResourceProfiles().At(0)
		resource.Resource().Attributes().PutStr("service.name", "shop")
		resource.ScopeProfiles().At(0).Scope().Attributes().PutEmptyMap("build").PutInt("number", 7)
		_, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
		require.NoError(t, err)
	})
	wire, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
	require.NoError(t, err)
	received, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(wire)
	require.NoError(t, err)
	resource := received.ResourceProfiles().At(0)
	assert.Equal(t, map[string]any{"service.name": "shop"}, resource.Resource().Attributes().AsRaw())
	assert.Equal(t, map[string]any{"build": map[string]any{"number": int64(7)}}, resource.ScopeProfiles().At(0).Scope().Attributes().AsRaw())
	assert.NotContains(t, string(wire), "secret")
}
