// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package deploy

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

type manifests struct {
	namespaces   []corev1.Namespace
	configMaps   []corev1.ConfigMap
	services     []corev1.Service
	accounts     []corev1.ServiceAccount
	daemonSets   []appsv1.DaemonSet
	statefulSets []appsv1.StatefulSet
	collectors   []operatorResource
}

// decode refuses unknown, miscased and repeated fields, as the API server's strict validation does.
func decode[T any](t *testing.T, document string, into *[]T) {
	text, err := yaml.YAMLToJSONStrict([]byte(document))
	require.NoError(t, err)
	var object T
	violations, err := json.UnmarshalStrict(text, &object)
	require.NoError(t, err)
	require.Empty(t, violations)
	*into = append(*into, object)
}

func readManifests(t *testing.T) (m manifests) {
	paths, err := filepath.Glob(filepath.Join(rig.Root(t), "examples", "kubernetes", "*.yaml"))
	require.NoError(t, err)
	for _, p := range paths {
		m.add(t, rig.Example(t, "kubernetes/"+filepath.Base(p)))
	}
	require.Len(t, m.daemonSets, 1)
	require.Len(t, m.statefulSets, 1)
	return m
}

// add decodes each document of a file.
func (m *manifests) add(t *testing.T, text string) {
	for document := range strings.SplitSeq(text, "\n---\n") {
		var meta metav1.TypeMeta
		require.NoError(t, yaml.Unmarshal([]byte(document), &meta))
		switch kind := meta.APIVersion + " " + meta.Kind; kind {
		case "v1 Namespace":
			decode(t, document, &m.namespaces)
		case "v1 ConfigMap":
			decode(t, document, &m.configMaps)
		case "v1 Service":
			decode(t, document, &m.services)
		case "v1 ServiceAccount":
			decode(t, document, &m.accounts)
		case "apps/v1 DaemonSet":
			decode(t, document, &m.daemonSets)
		case "apps/v1 StatefulSet":
			decode(t, document, &m.statefulSets)
		case "opentelemetry.io/v1beta1 OpenTelemetryCollector":
			decode(t, document, &m.collectors)
		default:
			require.Fail(t, "unknown kind", kind)
		}
	}
}

// workload is a pod template, and the collector config that its first container gets.
type workload struct {
	corev1.PodTemplateSpec
	collector  corev1.Container
	configPath string
	flags      []string // The arguments after the config.
	text       string
	config     *confmap.Conf
}

func (m manifests) agent(t *testing.T) workload {
	return m.workload(t, m.daemonSets[0].Spec.Template, m.daemonSets[0].Spec.Selector)
}

func (m manifests) gateway(t *testing.T) workload {
	return m.workload(t, m.statefulSets[0].Spec.Template, m.statefulSets[0].Spec.Selector)
}

func (m manifests) workload(t *testing.T, template corev1.PodTemplateSpec, selector *metav1.LabelSelector) workload {
	assert.Equal(t, selector.MatchLabels, template.Labels)
	w := workload{PodTemplateSpec: template, collector: template.Spec.Containers[0]}
	args := strings.Fields(strings.Replace(strings.Join(w.collector.Args, " "), "--config=", "--config ", 1))
	require.Equal(t, "--config", args[0])
	w.configPath = args[1]
	w.flags = args[2:]

	source := w.volume(t, w.mountOf(t, w.collector, w.configPath).Name).ConfigMap
	require.NotNil(t, source)
	key := path.Base(w.configPath)
	for _, item := range source.Items {
		if item.Path == key {
			key = item.Key
		}
	}
	for _, c := range m.configMaps {
		if c.Name == source.Name {
			w.text = c.Data[key]
		}
	}
	w.config = parseConfig(t, w.text)
	return w
}

func parseConfig(t *testing.T, text string) *confmap.Conf {
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(text))
	require.NoError(t, err)
	config, err := retrieved.AsConf()
	require.NoError(t, err)
	return config
}

func (w workload) setting(key string) string { return fmt.Sprint(w.config.Get(key)) }

func (w workload) mountOf(t *testing.T, c corev1.Container, file string) corev1.VolumeMount {
	i := slices.IndexFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(file+"/", m.MountPath+"/") })
	require.GreaterOrEqual(t, i, 0, "%s has no volume at %s", c.Name, file)
	return c.VolumeMounts[i]
}

func (w workload) volume(t *testing.T, name string) corev1.Volume {
	i := slices.IndexFunc(w.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name })
	require.GreaterOrEqual(t, i, 0, "no volume is named %s", name)
	return w.Spec.Volumes[i]
}

func (w workload) env(t *testing.T, name string) corev1.EnvVar {
	i := slices.IndexFunc(w.collector.Env, func(e corev1.EnvVar) bool { return e.Name == name })
	require.GreaterOrEqual(t, i, 0, "the pod does not set %s", name)
	return w.collector.Env[i]
}

func (w workload) port(t *testing.T, name string) string {
	i := slices.IndexFunc(w.collector.Ports, func(p corev1.ContainerPort) bool { return p.Name == name })
	require.GreaterOrEqual(t, i, 0, "no port is named %s", name)
	return strconv.Itoa(int(w.collector.Ports[i].ContainerPort))
}

// check makes the assertions that apply to both the agent and the gateway.
func (w workload) check(t *testing.T) {
	validate(t, w.text, w.flags, w.collector.Env)
	assert.False(t, w.mountOf(t, w.collector, w.setting("extensions::selfprofiler::directory")).ReadOnly)
	assert.Equal(t, "[${env:POD_IP}]:"+w.port(t, w.collector.ReadinessProbe.HTTPGet.Port.StrVal), w.setting("extensions::health_check::endpoint"))
	assert.Contains(t, w.setting("service::telemetry::metrics::readers"), "port:"+w.Annotations["prometheus.io/port"])
	checkMemory(t, w.config, w.env(t, "GOMEMLIMIT").Value, w.collector.Resources.Limits.Memory().Value()>>20)
}

// validate requires that the pod sets each variable of the config, and that the collector accepts the config with them.
func validate(t *testing.T, config string, flags []string, variables []corev1.EnvVar) {
	var names, env []string
	for _, v := range variables {
		names = append(names, v.Name)
		env = append(env, v.Name+"="+cmp.Or(v.Value, "127.0.0.1"))
	}
	require.Subset(t, names, rig.Captures(`\$\{env:(\w+)\}`, config))
	out, err := rig.Setup{Config: config, Args: flags, Env: env}.Validate(t)
	require.NoError(t, err, out)
}

// checkMemory asserts that, as memory grows, the GC works harder first, then the limiter refuses data, and the kill comes last.
func checkMemory(t *testing.T, config *confmap.Conf, goMemLimit string, killMiB int64) {
	collect, err := strconv.Atoi(strings.TrimSuffix(goMemLimit, "MiB"))
	require.NoError(t, err)
	limit := config.Get("processors::memory_limiter::limit_mib").(int)
	spike := config.Get("processors::memory_limiter::spike_limit_mib").(int)
	assert.IsIncreasing(t, []int{collect, limit - spike, limit, int(killMiB)})
}

func TestAgentDaemonSet(t *testing.T) {
	m := readManifests(t)
	w := m.agent(t)
	w.check(t)

	assert.True(t, w.Spec.HostPID)
	proc := w.mountOf(t, w.collector, w.setting("receivers::cappedprocess::root_path")+"/proc")
	assert.Equal(t, "/proc", w.volume(t, proc.Name).HostPath.Path)
	assert.Contains(t, w.setting("processors::resource::attributes"), "key:host.name value:${env:NODE_NAME}")
	assert.Equal(t, "spec.nodeName", w.env(t, "NODE_NAME").ValueFrom.FieldRef.FieldPath)

	state := w.mountOf(t, w.collector, w.setting("processors::ringclassifier::state::path"))
	assert.Equal(t, state, w.mountOf(t, w.collector, w.setting("extensions::selfprofiler::directory")))
	assert.NotNil(t, w.volume(t, state.Name).HostPath, "the state must outlive the pod")
	assert.Zero(t, *w.Spec.SecurityContext.RunAsUser, "the kubelet creates a hostPath for root")

	var endpoints []string
	for _, s := range m.services {
		endpoints = append(endpoints, fmt.Sprintf("%s.%s.svc:%d", s.Name, s.Namespace, s.Spec.Ports[0].Port))
	}
	assert.Contains(t, endpoints, w.setting("exporters::otlp_grpc::endpoint"))
}

func TestGatewayStatefulSet(t *testing.T) {
	m := readManifests(t)
	set := m.statefulSets[0].Spec
	w := m.gateway(t)
	w.check(t)

	directory := w.setting("extensions::selfprofiler::directory")
	assert.Equal(t, set.VolumeClaimTemplates[0].Name, w.mountOf(t, w.collector, directory).Name)
	assert.Equal(t, imageUser(t), fmt.Sprintf("%d:%d", *w.Spec.SecurityContext.RunAsUser, *w.Spec.SecurityContext.RunAsGroup))
	assert.Equal(t, w.Spec.SecurityContext.RunAsGroup, w.Spec.SecurityContext.FSGroup)

	sidecar := w.Spec.Containers[1]
	assert.Equal(t, []string{"/usr/local/bin/bulkhead", "profiles", "serve", directory}, sidecar.Command)
	assert.Equal(t, set.VolumeClaimTemplates[0].Name, w.mountOf(t, sidecar, directory).Name)

	assert.True(t, slices.ContainsFunc(m.services, func(s corev1.Service) bool {
		return s.Name == set.ServiceName && s.Spec.ClusterIP == corev1.ClusterIPNone
	}), "serviceName must be that of a headless service")
	for _, s := range m.services {
		assert.Equal(t, w.Labels, s.Spec.Selector)
		assert.Equal(t, "[${env:POD_IP}]:"+w.port(t, s.Spec.Ports[0].TargetPort.StrVal), w.setting("receivers::otlp::protocols::grpc::endpoint"))
	}
}
