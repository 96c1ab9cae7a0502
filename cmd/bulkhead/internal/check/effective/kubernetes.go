// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package effective

import (
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// surroundings is what the file says of the container that runs a config.
type surroundings struct {
	env environment
	// limit is nil if the file states none.
	limit *yaml.Node
	// opensPorts is set for the Operator, which gives a server without an endpoint the host 0.0.0.0.
	opensPorts bool
}

func surroundingsOf(c configfile.Config) surroundings {
	holders := c.Holders()
	if len(holders) == 0 {
		return surroundings{env: ours}
	}
	for _, holder := range holders {
		switch configfile.Text(holder, "kind") {
		case "OpenTelemetryCollector":
			s := ofContainer(configfile.Lookup(holder, "spec"))
			s.opensPorts = true
			return s
		case "ConfigMap":
			return ofContainer(userOf(holder, c.Documents))
		}
	}
	// The values of most charts have the container's settings beside the config.
	return ofContainer(holders[0])
}

// ofContainer takes nil for a container that is not known.
func ofContainer(n *yaml.Node) surroundings {
	variables := configfile.Lookup(n, "env")
	if variables == nil {
		variables = configfile.Lookup(n, "extraEnvs")
	}
	return surroundings{env: container(variables), limit: memoryLimit(n)}
}

func memoryLimit(container *yaml.Node) *yaml.Node {
	if limit := configfile.Lookup(container, "resources", "limits", "memory"); !configfile.IsNull(limit) {
		return limit
	}
	return nil
}

// userOf finds the container that reads a ConfigMap. Of several workloads, it takes the one with the lowest limit.
func userOf(configMap *yaml.Node, manifests []*yaml.Node) *yaml.Node {
	var user *yaml.Node
	var lowest int64
	for _, manifest := range withListItems(manifests) {
		if configfile.Text(manifest, "metadata", "namespace") != configfile.Text(configMap, "metadata", "namespace") {
			continue
		}
		pod := configfile.Lookup(manifest, "spec", "template", "spec")
		if configfile.Text(manifest, "kind") == "Pod" {
			pod = configfile.Lookup(manifest, "spec")
		}
		reader := readerIn(pod, configfile.Text(configMap, "metadata", "name"))
		if reader == nil {
			continue
		}
		limit, err := ParseLimit(configfile.Text(reader, "resources", "limits", "memory"))
		if user == nil || err == nil && (lowest == 0 || limit < lowest) {
			user = reader
			lowest = limit
		}
	}
	return user
}

// withListItems adds the manifests of each List, which "kubectl get" prints.
func withListItems(manifests []*yaml.Node) []*yaml.Node {
	all := slices.Clone(manifests)
	for _, manifest := range manifests {
		all = append(all, items(configfile.Lookup(manifest, "items"))...)
	}
	return all
}

// readerIn returns the first container of a pod that mounts the ConfigMap, or that has one of its keys as a variable.
func readerIn(pod *yaml.Node, configMap string) *yaml.Node {
	var volumes []string
	for _, volume := range items(configfile.Lookup(pod, "volumes")) {
		if configfile.Text(volume, "configMap", "name") == configMap {
			volumes = append(volumes, configfile.Text(volume, "name"))
		}
	}
	mounts := func(mount *yaml.Node) bool { return slices.Contains(volumes, configfile.Text(mount, "name")) }
	takes := func(variable *yaml.Node) bool {
		return configfile.Text(variable, "valueFrom", "configMapKeyRef", "name") == configMap
	}
	for _, c := range items(configfile.Lookup(pod, "containers")) {
		if slices.ContainsFunc(items(configfile.Lookup(c, "volumeMounts")), mounts) || slices.ContainsFunc(items(configfile.Lookup(c, "env")), takes) {
			return c
		}
	}
	return nil
}
