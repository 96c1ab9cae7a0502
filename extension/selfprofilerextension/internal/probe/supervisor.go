// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

var (
	dockerPath  = regexp.MustCompile(`/docker[-/]([0-9a-f]{12})`)
	systemdPath = regexp.MustCompile(`(?m)/([^/\n]+\.service)$`)
)

// supervisor goes by the cgroup's path. A cgroup namespace hides that, so it also
// looks for the marks that Kubernetes and Docker leave in a container.
func supervisor(root, membership, hostname string) profilestore.Supervisor {
	if _, set := os.LookupEnv("KUBERNETES_SERVICE_HOST"); set || strings.Contains(membership, "kubepods") {
		return profilestore.Supervisor{Kind: profilestore.Kubernetes, Name: hostname}
	}
	if m := dockerPath.FindStringSubmatch(membership); m != nil {
		return profilestore.Supervisor{Kind: profilestore.Docker, Name: m[1]}
	}
	if m := systemdPath.FindStringSubmatch(membership); m != nil {
		return profilestore.Supervisor{Kind: profilestore.Systemd, Name: m[1]}
	}
	if _, err := os.Stat(filepath.Join(root, ".dockerenv")); err == nil {
		return profilestore.Supervisor{Kind: profilestore.Docker, Name: hostname}
	}
	return profilestore.Supervisor{}
}
