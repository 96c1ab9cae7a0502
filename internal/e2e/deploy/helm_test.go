// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// helmValues has the chart's keys that the examples set. Decoding refuses any other, so that none escapes the comparison.
type helmValues struct {
	Mode             string `json:"mode"`
	ReplicaCount     int32  `json:"replicaCount"`
	NameOverride     string `json:"nameOverride"`
	FullnameOverride string `json:"fullnameOverride"`
	Image            struct {
		Repository string `json:"repository"`
		Tag        string `json:"tag"`
	} `json:"image"`
	Command struct {
		ExtraArgs []string `json:"extraArgs"`
	} `json:"command"`
	ServiceAccount struct {
		AutomountServiceAccountToken *bool `json:"automountServiceAccountToken"`
	} `json:"serviceAccount"`
	StatefulSet struct {
		VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`
	} `json:"statefulset"`
	Ports map[string]struct {
		Enabled bool `json:"enabled"`
	} `json:"ports"`
	UseGOMEMLIMIT      *bool                       `json:"useGOMEMLIMIT"`
	ExtraEnvs          []corev1.EnvVar             `json:"extraEnvs"`
	Resources          corev1.ResourceRequirements `json:"resources"`
	HostPID            bool                        `json:"hostPID"`
	NodeSelector       map[string]string           `json:"nodeSelector"`
	Tolerations        []corev1.Toleration         `json:"tolerations"`
	PodSecurityContext *corev1.PodSecurityContext  `json:"podSecurityContext"`
	SecurityContext    *corev1.SecurityContext     `json:"securityContext"`
	ExtraContainers    []corev1.Container          `json:"extraContainers"`
	ExtraVolumeMounts  []corev1.VolumeMount        `json:"extraVolumeMounts"`
	ExtraVolumes       []corev1.Volume             `json:"extraVolumes"`
	ExtraManifests     []corev1.Service            `json:"extraManifests"`
	LivenessProbe      corev1.Probe                `json:"livenessProbe"`
	PodAnnotations     map[string]string           `json:"podAnnotations"`
	AlternateConfig    json.RawMessage             `json:"alternateConfig"`
}

func (v helmValues) effect(t *testing.T) effect {
	return effect{
		Mode:         v.Mode,
		Replicas:     v.ReplicaCount,
		Claims:       v.StatefulSet.VolumeClaimTemplates,
		HostPID:      v.HostPID,
		NodeSelector: v.NodeSelector,
		Tolerations:  v.Tolerations,
		PodSecurity:  v.PodSecurityContext,
		MountsToken:  v.ServiceAccount.AutomountServiceAccountToken,
		Volumes:      v.ExtraVolumes,
		Sidecars:     v.ExtraContainers,
		Image:        v.Image.Repository + ":" + v.Image.Tag,
		Flags:        v.Command.ExtraArgs,
		Env:          v.ExtraEnvs,
		Resources:    v.Resources,
		Security:     v.SecurityContext,
		Mounts:       v.ExtraVolumeMounts,
		Config:       sortedConfig(t, parseConfig(t, string(v.AlternateConfig))),
	}
}

func TestHelmValuesAgreeWithTheManifests(t *testing.T) {
	m := readManifests(t)
	for _, role := range roles {
		t.Run(role, func(t *testing.T) {
			var decoded []helmValues
			decode(t, rig.Example(t, "helm/"+role+".yaml"), &decoded)
			values := decoded[0]
			e := values.effect(t)
			validate(t, e.Config, e.Flags, e.Env)
			assertSameEffect(t, m.effect(t, role), e)

			assert.Equal(t, new(false), values.UseGOMEMLIMIT)
			assert.Equal(t, m.role(t, role).Annotations, values.PodAnnotations)
			assertOutlastsAStall(t, values.LivenessProbe)
			assert.True(t, values.Ports["metrics"].Enabled)
			assert.Equal(t, role == "gateway", values.Ports["otlp"].Enabled)
			if role == "gateway" {
				assert.Equal(t, values.FullnameOverride+".bulkhead.svc:4317", m.agent(t).setting("exporters::otlp_grpc::endpoint"))
			}
		})
	}
}
