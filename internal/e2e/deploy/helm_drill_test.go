// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func chartFolder(t *testing.T) string {
	chart := upstreamFolder(t, "BULKHEAD_HELM_CHART", "the folder of the opentelemetry-collector chart")
	skipWithout(t, "helm")
	return chart
}

// helm runs a verb for one role's values, without the user's own settings, cache or cluster.
func helm(t *testing.T, kubeconfig, verb, role, chart string) string {
	values := filepath.Join(rig.Root(t), "examples", "helm", role+".yaml")
	cmd := exec.Command("helm", verb, role, chart, "--namespace", "bulkhead", "--values", values, "--kubeconfig", kubeconfig)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return rig.Output(t, cmd)
}

func TestDrillDeployHelmRendered(t *testing.T) {
	chart := chartFolder(t)
	var rendered manifests
	for _, role := range roles {
		rendered.add(t, helm(t, os.DevNull, "template", role, chart))
	}
	t.Log("rendered with", rendered.statefulSets[0].Labels["helm.sh/chart"])

	// "helm install" fills in a missing namespace, but "helm template | kubectl apply" would take the current one.
	for _, s := range rendered.services {
		assert.Equal(t, "bulkhead", s.Namespace, s.Name)
	}

	m := readManifests(t)
	for _, role := range roles {
		e := rendered.effect(t, role)
		e.Env = without(e.Env, func(v corev1.EnvVar) bool { return v.Name == "MY_POD_IP" || strings.HasPrefix(v.Name, "OTEL_K8S_") })
		assertSameEffect(t, m.effect(t, role), e)

		w := rendered.role(t, role)
		assert.Empty(t, w.collector.Command, "the image's entry point must run")
		assertOutlastsAStall(t, *w.collector.LivenessProbe)
		for _, port := range w.collector.Ports {
			assert.Zero(t, port.HostPort, port.Name)
		}
	}
	runAgentIntoGateway(t, rendered)
}

// resolve follows the agent's endpoint through the Services to a port of the gateway's pod.
func (m manifests) resolve(t *testing.T, endpoint string) string {
	for _, s := range m.services {
		i := slices.IndexFunc(s.Spec.Ports, func(p corev1.ServicePort) bool {
			return endpoint == fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, p.Port)
		})
		if i >= 0 {
			require.Subset(t, m.gateway(t).Labels, s.Spec.Selector)
			return s.Spec.Ports[i].TargetPort.String()
		}
	}
	require.Fail(t, "no Service has the endpoint", endpoint)
	return ""
}

func TestDrillDeployHelmInstall(t *testing.T) {
	chart := chartFolder(t)
	server := startAPIServer(t)
	rig.Output(t, server.kubectl("apply", "-f", filepath.Join(rig.Root(t), "examples", "kubernetes", "00-namespace.yaml")))
	for _, role := range roles {
		assert.NotContains(t, helm(t, server.kubeconfig, "install", role, chart), "WARNING")
	}
	objects := rig.Output(t, server.kubectl("get", "daemonsets,statefulsets,services", "-n", "bulkhead", "-o", "name"))
	assert.ElementsMatch(t, []string{"daemonset.apps/bulkhead-agent", "statefulset.apps/gateway", "service/gateway", "service/gateway-pods"}, strings.Fields(objects))

	server.assertOnlyTheAgentIsPrivileged(t, func(role string) string {
		return rig.WriteFile(t, role+".yaml", helm(t, os.DevNull, "template", role, chart))
	})
}
