// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// roles are the names of the files in each of examples/kubernetes, examples/helm and examples/operator.
var roles = []string{"agent", "gateway"}

// effect is what the manifests, the Helm values and the Operator's resources must agree on.
// It leaves out names, labels, ports, probes and the config's own volume, which each makes in its own way.
type effect struct {
	Mode     string
	Replicas int32
	Claims   []corev1.PersistentVolumeClaim

	HostPID      bool
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
	PodSecurity  *corev1.PodSecurityContext
	MountsToken  *bool
	Volumes      []corev1.Volume
	Sidecars     []corev1.Container

	Image     string
	Flags     []string
	Env       []corev1.EnvVar
	Resources corev1.ResourceRequirements
	Security  *corev1.SecurityContext
	Mounts    []corev1.VolumeMount
	Config    string
}

// role returns the pod of the agent or of the gateway.
func (m manifests) role(t *testing.T, role string) workload {
	if role == "agent" {
		return m.agent(t)
	}
	return m.gateway(t)
}

func (m manifests) effect(t *testing.T, role string) effect {
	w := m.role(t, role)
	configVolume := w.mountOf(t, w.collector, w.configPath).Name
	e := effect{
		Mode:         "daemonset",
		HostPID:      w.Spec.HostPID,
		NodeSelector: w.Spec.NodeSelector,
		Tolerations:  w.Spec.Tolerations,
		PodSecurity:  w.Spec.SecurityContext,
		MountsToken:  w.Spec.AutomountServiceAccountToken,
		Volumes:      without(w.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == configVolume }),
		Sidecars:     append([]corev1.Container(nil), w.Spec.Containers[1:]...),
		Image:        w.collector.Image,
		Flags:        append([]string(nil), w.flags...),
		Env:          w.collector.Env,
		Resources:    w.collector.Resources,
		Security:     w.collector.SecurityContext,
		Mounts:       without(w.collector.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == configVolume }),
		Config:       sortedConfig(t, w.config),
	}
	if role == "gateway" {
		set := m.statefulSets[0].Spec
		e.Mode = "statefulset"
		e.Replicas = *set.Replicas
		e.Claims = set.VolumeClaimTemplates
	}
	return e
}

// without returns a copy of the list that lacks some items, and nil if none is left.
func without[T any](list []T, drop func(T) bool) []T {
	return append([]T(nil), slices.DeleteFunc(slices.Clone(list), drop)...)
}

// sortedConfig writes a config with sorted keys and no comments, so that equal configs have the same text.
func sortedConfig(t *testing.T, config *confmap.Conf) string {
	text, err := yaml.Marshal(config.ToStringMap())
	require.NoError(t, err)
	return string(text)
}

// assertSameEffect compares as YAML, whose difference reads like the files.
func assertSameEffect(t *testing.T, want, got effect) {
	t.Helper()
	wantText, err := yaml.Marshal(want)
	require.NoError(t, err)
	gotText, err := yaml.Marshal(got)
	require.NoError(t, err)
	assert.Equal(t, string(wantText), string(gotText))
}

// assertOutlastsAStall is for a probe that kills, which the manifests do without.
func assertOutlastsAStall(t *testing.T, probe corev1.Probe) {
	t.Helper()
	const defaultPeriodSeconds, week = 10, 7 * 24 * 3600
	assert.Zero(t, probe.PeriodSeconds)
	assert.Greater(t, int(probe.FailureThreshold)*defaultPeriodSeconds, week)
}
