// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

// skipWithout is for the programs that CI does not install.
func skipWithout(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("this drill needs %s", strings.Join(programs, ", "))
		}
	}
}

// upstreamFolder returns the folder of others' files that a variable names. The checkout does not hold them.
func upstreamFolder(t *testing.T, variable, what string) string {
	folder := os.Getenv(variable)
	if folder == "" {
		t.Skipf("this drill needs %s to name %s", variable, what)
	}
	require.True(t, filepath.IsAbs(folder), "%s must be an absolute path", variable)
	require.DirExists(t, folder)
	return folder
}

// apiServer is an API server on loopback. It has no nodes, so no pod runs.
type apiServer struct {
	kubeconfig, cache string
}

func (s apiServer) kubectl(args ...string) *exec.Cmd {
	return exec.Command("kubectl", append([]string{"--kubeconfig", s.kubeconfig, "--cache-dir", s.cache}, args...)...)
}

func startAPIServer(t *testing.T) apiServer {
	skipWithout(t, "etcd", "kube-apiserver", "kubectl")
	store, peer := "http://"+rig.Endpoint(t), "http://"+rig.Endpoint(t)
	rig.Launch(t, exec.Command("etcd", "--data-dir", t.TempDir(), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	key := rig.WriteFile(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})))
	endpoint := rig.Endpoint(t)
	token := rand.Text()
	certificates := t.TempDir()
	host, port, err := net.SplitHostPort(endpoint)
	require.NoError(t, err)
	server := rig.Launch(t, exec.Command("kube-apiserver", "--etcd-servers", store, "--cert-dir", certificates,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--service-cluster-ip-range", "10.96.0.0/24", "--authorization-mode", "RBAC",
		"--token-auth-file", rig.WriteFile(t, "tokens.csv", token+",admin,1,system:masters\n"),
		"--service-account-issuer", "https://"+endpoint, "--service-account-key-file", key, "--service-account-signing-key-file", key))

	s := apiServer{cache: t.TempDir(), kubeconfig: rig.WriteFile(t, "kubeconfig", fmt.Sprintf(`
apiVersion: v1
kind: Config
clusters: [{name: drill, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: drill, user: {token: %q}}]
contexts: [{name: drill, context: {cluster: drill, user: drill}}]
current-context: drill
`, endpoint, filepath.Join(certificates, "apiserver.crt"), token))}
	rig.Until(t, "the API server", func() bool {
		require.True(t, server.Running())
		return s.kubectl("get", "--raw", "/readyz").Run() == nil
	})
	return s
}

func TestDrillDeployManifests(t *testing.T) {
	server := startAPIServer(t)
	dir := filepath.Join(rig.Root(t), "examples", "kubernetes")
	t.Log(rig.Output(t, server.kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", dir)))
	server.assertOnlyTheAgentIsPrivileged(t, func(role string) string { return filepath.Join(dir, role+".yaml") })
}

// assertOnlyTheAgentIsPrivileged submits the file of each role again, under the strictest Pod Security level.
func (s apiServer) assertOnlyTheAgentIsPrivileged(t *testing.T, fileOf func(role string) string) {
	rig.Output(t, s.kubectl("label", "namespace", "bulkhead", "pod-security.kubernetes.io/warn=restricted"))
	admit := func(role string) *exec.Cmd {
		return s.kubectl("replace", "--namespace", "bulkhead", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", fileOf(role))
	}
	var refusal []byte
	rig.Until(t, "a warning about the agent", func() bool {
		var err error
		refusal, err = admit("agent").CombinedOutput()
		return err != nil
	})
	assert.Contains(t, string(refusal), "hostPID=true")
	rig.Output(t, admit("gateway"))
}

func TestDrillDeployOperatorResources(t *testing.T) {
	crds := upstreamFolder(t, "BULKHEAD_OPERATOR_CRDS", "the Operator's config/crd/bases")
	kubectl := startAPIServer(t).kubectl
	rig.Output(t, kubectl("create", "-f", filepath.Join(crds, "opentelemetry.io_opentelemetrycollectors.yaml")))
	rig.Until(t, "the CRD to be served", func() bool { return kubectl("get", "opentelemetrycollectors").Run() == nil })

	examples := filepath.Join(rig.Root(t), "examples")
	apply := func(file string) *exec.Cmd {
		return kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", file)
	}
	rig.Output(t, apply(filepath.Join(examples, "kubernetes", "00-namespace.yaml")))
	t.Log(rig.Output(t, apply(filepath.Join(examples, "operator"))))

	// The Operator reads what the server has stored, and a CRD may prune fields.
	for _, role := range roles {
		var stored operatorResource
		text := rig.Output(t, kubectl("get", "opentelemetrycollector", role, "-n", "bulkhead", "-o", "yaml"))
		require.NoError(t, yaml.Unmarshal([]byte(text), &stored))
		resource, account := readOperatorResource(t, role)
		assertSameEffect(t, resource.effect(t, account), stored.effect(t, account))
	}

	misspelt := strings.Replace(rig.Example(t, "operator/agent.yaml"), "hostPID", "hostPid", 1)
	refusal, err := apply(rig.WriteFile(t, "agent.yaml", misspelt)).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(refusal), `unknown field "spec.hostPid"`)
}
