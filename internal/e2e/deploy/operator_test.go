// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// operatorResource has the fields of an OpenTelemetryCollector that the examples set.
// Decoding refuses any other, so that none escapes the comparison.
type operatorResource struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Mode                 string                         `json:"mode"`
		Replicas             int32                          `json:"replicas"`
		Image                string                         `json:"image"`
		UpgradeStrategy      string                         `json:"upgradeStrategy"`
		Args                 map[string]string              `json:"args"`
		Env                  []corev1.EnvVar                `json:"env"`
		Resources            corev1.ResourceRequirements    `json:"resources"`
		HostPID              bool                           `json:"hostPID"`
		NodeSelector         map[string]string              `json:"nodeSelector"`
		Tolerations          []corev1.Toleration            `json:"tolerations"`
		PodSecurityContext   *corev1.PodSecurityContext     `json:"podSecurityContext"`
		SecurityContext      *corev1.SecurityContext        `json:"securityContext"`
		AdditionalContainers []corev1.Container             `json:"additionalContainers"`
		VolumeMounts         []corev1.VolumeMount           `json:"volumeMounts"`
		Volumes              []corev1.Volume                `json:"volumes"`
		VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
		ServiceAccount       string                         `json:"serviceAccount"`
		LivenessProbe        corev1.Probe                   `json:"livenessProbe"`
		StartupProbe         corev1.Probe                   `json:"startupProbe"`
		Config               json.RawMessage                `json:"config"`
	} `json:"spec"`
}

func readOperatorResource(t *testing.T, role string) (operatorResource, corev1.ServiceAccount) {
	var m manifests
	m.add(t, rig.Example(t, "operator/"+role+".yaml"))
	require.Len(t, m.collectors, 1)
	require.Len(t, m.accounts, 1)
	return m.collectors[0], m.accounts[0]
}

func (r operatorResource) effect(t *testing.T, account corev1.ServiceAccount) effect {
	require.Equal(t, account.Name, r.Spec.ServiceAccount)
	require.Equal(t, account.Namespace, r.Metadata.Namespace)
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(r.Spec.Args)) {
		flags = append(flags, "--"+name+"="+r.Spec.Args[name])
	}
	e := effect{
		Mode:         r.Spec.Mode,
		Claims:       r.Spec.VolumeClaimTemplates,
		HostPID:      r.Spec.HostPID,
		NodeSelector: r.Spec.NodeSelector,
		Tolerations:  r.Spec.Tolerations,
		PodSecurity:  r.Spec.PodSecurityContext,
		MountsToken:  account.AutomountServiceAccountToken,
		Volumes:      r.Spec.Volumes,
		Sidecars:     r.Spec.AdditionalContainers,
		Image:        r.Spec.Image,
		Flags:        flags,
		Env:          r.Spec.Env,
		Resources:    r.Spec.Resources,
		Security:     r.Spec.SecurityContext,
		Mounts:       r.Spec.VolumeMounts,
		Config:       sortedConfig(t, parseConfig(t, string(r.Spec.Config))),
	}
	// The CRD gives a DaemonSet one replica too, which means nothing.
	if e.Mode != "daemonset" {
		e.Replicas = r.Spec.Replicas
	}
	return e
}

func TestOperatorResourcesAgreeWithTheManifests(t *testing.T) {
	m := readManifests(t)
	gateway, _ := readOperatorResource(t, "gateway")
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			resource, account := readOperatorResource(t, role)
			e := resource.effect(t, account)
			validate(t, e.Config, e.Flags, e.Env)

			// The Operator chooses the name of the gateway's Service.
			want := m.effect(t, role)
			want.Config = strings.Replace(want.Config, "gateway.bulkhead.svc", gateway.Metadata.Name+"-collector.bulkhead.svc", 1)
			assertSameEffect(t, want, e)

			assert.Equal(t, m.namespaces[0].Name, resource.Metadata.Namespace)
			assert.Equal(t, "none", resource.Spec.UpgradeStrategy)
			assertOutlastsAStall(t, resource.Spec.LivenessProbe)
			assertOutlastsAStall(t, resource.Spec.StartupProbe)
		})
	}
}
