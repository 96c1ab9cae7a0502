// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cgroup

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	id    = strings.Repeat("0a", 32)
	outer = strings.Repeat("1b", 32)
	pod   = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
	slice = "kubepods-burstable-pod" + strings.ReplaceAll(pod, "-", "_") + ".slice"

	layouts = map[string]struct {
		text string
		want Membership
	}{
		"the root":                {"0::/", Membership{}},
		"nothing":                 {"", Membership{}},
		"a service":               {"0::/system.slice/api.service", Membership{Unit: "api.service"}},
		"below a service":         {"0::/system.slice/system-db.slice/db@main.service/payload", Membership{Unit: "db@main.service"}},
		"a user's manager":        {"0::/user.slice/user-7.slice/user@7.service/app.slice/a.service", Membership{Unit: "user@7.service"}},
		"version 1":               {"4:cpu:/other.service\n1:name=systemd:/system.slice/api.service\n0::/", Membership{Unit: "api.service"}},
		"from a namespace":        {"0::/../../system.slice/api.service", Membership{Unit: "api.service"}},
		"docker, cgroupfs":        {"5:memory:/docker/" + id, Membership{Container: id}},
		"docker, systemd":         {"0::/system.slice/docker-" + id + ".scope", Membership{Container: id, Unit: "docker-" + id + ".scope"}},
		"podman":                  {"0::/machine.slice/libpod-" + id + ".scope/container", Membership{Container: id, Unit: "libpod-" + id + ".scope"}},
		"conmon is outside":       {"3:pids:/machine.slice/libpod-conmon-" + id + ".scope", Membership{}},
		"kubernetes, cgroupfs":    {"0::/kubepods/burstable/pod" + pod + "/" + id, Membership{Container: id, Pod: pod}},
		"kubernetes, systemd":     {"2:cpu:/kubepods.slice/" + slice + "/crio-" + id + ".scope", Membership{Container: id, Pod: pod}},
		"a path with colons":      {"2:cpu:/system.slice/" + slice + ":cri-containerd:" + id, Membership{Container: id, Pod: pod}},
		"a static pod":            {"0::/kubepods/pod" + id[:32] + "/" + id, Membership{Container: id, Pod: id[:32]}},
		"a container in another":  {"0::/docker/" + outer + "/kubepods/pod" + pod + "/" + id, Membership{Container: id, Pod: pod}},
		"only like an ID, or pod": {"0::/podcast/" + strings.Repeat("g", 64), Membership{}},
	}
)

func TestParse(t *testing.T) {
	for name, c := range layouts {
		assert.Equal(t, c.want, Parse(c.text), name)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range layouts {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := Parse(text)
		assert.Regexp(t, "^([0-9a-f]{64})?$", m.Container)
		assert.Regexp(t, "^([0-9a-f-]{32,36})?$", m.Pod)
		assert.Contains(t, text, m.Unit)
	})
}
