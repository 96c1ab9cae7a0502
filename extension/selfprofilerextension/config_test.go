// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func load(t *testing.T, yaml string) *Config {
	t.Helper()
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(yaml))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	cfg := createDefaultConfig().(*Config)
	require.NoError(t, conf.Unmarshal(cfg))
	return cfg
}

func TestHTTPIsOffUnlessSetAndThenOnLocalhost(t *testing.T) {
	cfg := load(t, "{}")
	require.NoError(t, cfg.Validate())
	assert.False(t, cfg.HTTP.HasValue())
	assert.Equal(t, "localhost:1778", load(t, "http:").HTTP.Get().NetAddr.Endpoint)
}

func TestAListOfProfilesReplacesTheDefault(t *testing.T) {
	assert.Equal(t, []string{"mutex"}, load(t, "profiles: [mutex]").Profiles)
}

func TestEveryMistakeIsReportedAtOnceByItsKey(t *testing.T) {
	err := load(t, `
directory: ""
interval: 0s
profiles: [heap, allocs, heap]
block_profile_fraction: -1
mutex_profile_fraction: -1
cpu: {interval: 1ms, duration: 2ms}
memory: {assumed_limit_mib: -1}
retention: {max_size_mib: 0, max_age: 0s}
http: {endpoint: ""}
`).Validate()
	for _, want := range []string{
		"'directory'", "'interval'", "'profiles::1' must", `not "allocs"`, `'profiles::2' repeats "heap"`, "'block_profile_fraction'", "'mutex_profile_fraction'",
		"'cpu::interval'", "'cpu::duration' must", "'memory::assumed_limit_mib'", "'retention::max_size_mib'", "'retention::max_age'", "'http::endpoint'",
	} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, load(t, "profiles: []").Validate(), "'profiles'")
	require.ErrorContains(t, load(t, "memory: {assumed_limit_mib: 9000000000000000}").Validate(), "too large")
}
