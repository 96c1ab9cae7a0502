// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package cgroup finds the container, pod and systemd unit in the text of /proc/PID/cgroup.
package cgroup

import (
	"path"
	"strings"
)

// Membership is what a process belongs to. A field is empty if no path names one.
type Membership struct{ Container, Pod, Unit string }

// Parse reads both cgroup versions, as written by the cgroupfs and the systemd drivers.
func Parse(text string) Membership {
	var m Membership
	for line := range strings.SplitSeq(text, "\n") {
		_, line, _ = strings.Cut(line, ":")
		controllers, dir, _ := strings.Cut(line, ":")
		found := parsePath(dir)
		if m.Container == "" {
			m.Container = found.Container
		}
		if m.Pod == "" {
			m.Pod = found.Pod
		}
		// Only the unified hierarchy and systemd's own are sure to name the unit. Under another controller the path may end above it.
		if m.Unit == "" && (controllers == "" || controllers == "name=systemd") {
			m.Unit = found.Unit
		}
	}
	return m
}

// parsePath takes the innermost container and pod. It takes the outermost unit, as systemd does.
func parsePath(dir string) Membership {
	var m Membership
	for name := range strings.SplitSeq(dir, "/") {
		if id := containerID(name); id != "" {
			m.Container = id
		}
		if uid := podUID(name); uid != "" {
			m.Pod = uid
		}
		switch path.Ext(name) {
		case ".service", ".scope", ".socket", ".mount", ".swap":
			if m.Unit == "" {
				m.Unit = strings.TrimPrefix(name, "_") // systemd adds this prefix to a name that the kernel could use too.
			}
		}
	}
	return m
}

// containerID finds the ID in "ID", "docker-ID.scope" and "x.slice:cri-containerd:ID".
func containerID(name string) string {
	name = strings.TrimSuffix(name, ".scope")
	id := name[strings.LastIndexAny(name, "-:")+1:]
	// The cgroup of conmon has the ID of the container that it monitors, but conmon is outside it.
	if len(id) != 64 || !isHex(id) || strings.Contains(name, "conmon-") {
		return ""
	}
	return id
}

// podUID finds the UID in "podUID" and "kubepods-burstable-podUID.slice". The UID of a static pod has no dashes.
func podUID(name string) string {
	i := strings.LastIndex(name, "pod")
	if i < 0 || (i > 0 && name[i-1] != '-') {
		return ""
	}
	uid, _, _ := strings.Cut(name[i+len("pod"):], ".")
	uid = strings.ReplaceAll(uid, "_", "-")
	if digits := strings.ReplaceAll(uid, "-", ""); len(digits) != 32 || len(uid) > 36 || !isHex(digits) {
		return ""
	}
	return uid
}

func isHex(s string) bool { return strings.Trim(s, "0123456789abcdef") == "" }
