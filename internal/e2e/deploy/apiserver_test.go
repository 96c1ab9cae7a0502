// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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

// startAPIServer returns kubectl for a new API server on loopback. It has no nodes, so no pod runs.
func startAPIServer(t *testing.T) func(args ...string) *exec.Cmd {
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

	cache := t.TempDir()
	kubectl := func(args ...string) *exec.Cmd {
		return exec.Command("kubectl", append([]string{
			"--kubeconfig", os.DevNull, "--cache-dir", cache, "--server", "https://" + endpoint, "--token", token,
			"--certificate-authority", filepath.Join(certificates, "apiserver.crt"),
		}, args...)...)
	}
	rig.Until(t, "the API server", func() bool {
		require.True(t, server.Running())
		return kubectl("get", "--raw", "/readyz").Run() == nil
	})
	return kubectl
}

func TestDrillDeployManifests(t *testing.T) {
	skipWithout(t, "etcd", "kube-apiserver", "kubectl")
	kubectl := startAPIServer(t)
	dir := filepath.Join(rig.Root(t), "examples", "kubernetes")
	t.Log(rig.Output(t, kubectl("apply", "--validate=strict", "--warnings-as-errors", "-f", dir)))

	// The gateway fits the strictest Pod Security level, and the agent does not.
	rig.Output(t, kubectl("label", "namespace", "bulkhead", "pod-security.kubernetes.io/warn=restricted"))
	admit := func(name string) *exec.Cmd {
		return kubectl("replace", "--dry-run=server", "--warnings-as-errors", "-f", filepath.Join(dir, name))
	}
	var refusal []byte
	rig.Until(t, "a warning about the agent", func() bool {
		var err error
		refusal, err = admit("agent.yaml").CombinedOutput()
		return err != nil
	})
	assert.Contains(t, string(refusal), "hostPID=true")
	rig.Output(t, admit("gateway.yaml"))
}
