// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
)

func parse(t *testing.T, yaml string) *confmap.Conf {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(yaml))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	return conf
}

func TestValidateNamesEveryBadKey(t *testing.T) {
	cfg := createDefaultConfig().(*Config)
	require.NoError(t, cfg.Validate())

	require.NoError(t, parse(t, `{memory: {assumed_limit_mib: -1}, max_wait: 3, sender: {header: "x tenant"}}`).Unmarshal(cfg))
	for _, key := range []string{"'memory::assumed_limit_mib'", "'max_wait'", "'sender::header'"} {
		assert.ErrorContains(t, cfg.Validate(), key)
	}
}

func TestOnlyServersThatNameTheExtensionSetTheLargestMessage(t *testing.T) {
	h := start(t, "{}")
	config := parse(t, `
receivers:
  otlp: {protocols: {grpc: {max_recv_msg_size_mib: 16, middlewares: [{id: auth}, {id: admission}]}, http: }}
  jaeger: {protocols: {grpc: {max_recv_msg_size_mib: 8, middlewares: [{id: admission}]}}}
  otlp/other: {protocols: {grpc: {max_recv_msg_size_mib: 64, middlewares: [{id: admission/other}]}}}
  odd: {max_recv_msg_size_mib: many, middlewares: 3}
`)
	require.NoError(t, h.NotifyConfigSnapshot(t.Context(), extensioncapabilities.NewConfigSnapshot(config, nil)))
	assert.Equal(t, int64(16*mib), h.maxGRPCMessage)
}

func TestTwoDoorsOnOneServerAreAClearError(t *testing.T) {
	config := parse(t, "receivers: {otlp: {protocols: {grpc: {middlewares: [{id: admission}, {id: admission/other}]}}}}")
	err := start(t, "{}").NotifyConfigSnapshot(t.Context(), extensioncapabilities.NewConfigSnapshot(config, nil))
	assert.ErrorContains(t, err, "'receivers::otlp::protocols::grpc::middlewares'")
}
