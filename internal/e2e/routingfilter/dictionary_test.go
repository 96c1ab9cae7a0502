// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package routingfilter

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// indexedProfiles has a profile for each of three tenants, whose attributes are indices into the strings.
const indexedProfiles = `{
  "dictionary": {
    "stringTable": ["", "value of secret", "key", "value of a", "inner key of b", "value of b"],
    "attributeTable": [
      {},
      {"keyStrindex": 2, "value": {"stringValueStrindex": 1}},
      {"keyStrindex": 2, "value": {"stringValueStrindex": 3}},
      {"keyStrindex": 2, "value": {"kvlistValue": {"values": [{"keyStrindex": 4, "value": {"arrayValue": {"values": [{"stringValueStrindex": 5}]}}}]}}}
    ]
  },
  "resourceProfiles": [{"scopeProfiles": [{"profiles": [
    {"period": 1, "attributeIndices": [1], "samples": [{"values": [1]}]},
    {"period": 2, "attributeIndices": [2], "samples": [{"values": [1]}]},
    {"period": 3, "samples": [{"values": [1], "attributeIndices": [3]}]}
  ]}]}]
}`

// attributeStrings follows every index in the attribute table, as a backend would.
func attributeStrings(t *testing.T, pd pprofile.Profiles) (texts []string) {
	encoded, err := new(pprofile.JSONMarshaler).MarshalProfiles(pd)
	require.NoError(t, err)
	table := pd.Dictionary().StringTable()
	for _, match := range regexp.MustCompile(`Strindex":(\d+)`).FindAllStringSubmatch(string(encoded), -1) {
		i, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		require.Less(t, i, table.Len(), "an index points outside the strings")
		texts = append(texts, table.At(i))
	}
	return texts
}

func TestValuesThatAreStringIndicesReadAsBefore(t *testing.T) {
	endpoint, kept, a, b := rig.Endpoint(t), rig.NewSink(t), rig.NewSink(t), rig.NewSink(t)
	rig.Setup{Args: []string{"--feature-gates", "service.profilesSupport"}, Config: receiver(endpoint) + fmt.Sprintf(`
processors:
  routingfilter:
    profiles:
      rules: [{name: secret, action: drop, conditions: ['profile.period == 1']}]
connectors:
  routingfilter/split:
    profiles:
      rules:
        - {name: a, pipelines: [profiles/a], conditions: ['profile.period == 2']}
        - {name: b, pipelines: [profiles/b], conditions: ['profile.period == 3']}
exporters: {otlp_http/kept: %s, otlp_http/a: %s, otlp_http/b: %s}
service:
  pipelines:
    profiles/kept: {receivers: [otlp], processors: [routingfilter], exporters: [otlp_http/kept]}
    profiles/all: {receivers: [otlp], exporters: [routingfilter/split]}
    profiles/a: {receivers: [routingfilter/split], exporters: [otlp_http/a]}
    profiles/b: {receivers: [routingfilter/split], exporters: [otlp_http/b]}
`, exporter(kept.URL), exporter(a.URL), exporter(b.URL))}.Start(t)

	resp, err := http.Post("http://"+endpoint+"/v1development/profiles", "application/json", strings.NewReader(indexedProfiles))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	require.Equal(t, http.StatusOK, resp.StatusCode)

	for sink, want := range map[*rig.Sink][]string{
		kept: {"key", "value of a", "key", "inner key of b", "value of b"},
		a:    {"key", "value of a"},
		b:    {"key", "inner key of b", "value of b"},
	} {
		got := sink.Profiles.Next(t)
		assert.ElementsMatch(t, want, attributeStrings(t, got))
		assert.Subset(t, append(want, ""), got.Dictionary().StringTable().AsRaw(), "no string of another profile is left")
	}
}
