// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

func exposedPprof(c collector) []Finding {
	var findings []Finding
	for _, in := range c.instances("pprofextension") {
		endpoint := in.Get("endpoint")
		if !isAllInterfaces(endpoint) {
			continue
		}
		host, _ := hostOf(endpoint)
		prefix := net.JoinHostPort(host, "")
		// A reference in the place of the port stays one.
		port, isWritten := strings.CutPrefix(endpoint.Raw, prefix)
		if !isWritten {
			port = strings.TrimPrefix(endpoint.Text, prefix)
		}
		findings = append(findings, Finding{
			Line:     endpoint.Line,
			Instance: in.ID,
			Reason:   "It listens on all interfaces and asks for no password. Whoever reaches the port can read the collector's command line and stacks, and slow it down with profiles.",
			Fix: Fix{
				Text:   "Listen on loopback, and reach it through `kubectl port-forward` or SSH.",
				Drops:  "A profiler that pulls from another host no longer reaches it.",
				Config: snippet("localhost:"+port, "extensions", in.ID, "endpoint"),
			},
		})
	}
	return findings
}

func disabledExtensions(c collector) []Finding {
	enabled := c.root.Get("service", "extensions")
	// Where a pipeline has no receivers, another file has the rest of the config, and may have this list.
	isPart := slices.ContainsFunc(c.pipelines, func(p pipeline) bool { return !p.receivers.IsSet() })
	if !enabled.IsWhole() || isPart && !enabled.IsSet() {
		return nil
	}
	var findings []Finding
	var missing []string
	for _, in := range c.inUse {
		var named []string
		for _, id := range c.references(in.Value, in.Kind == suspect.Receiver) {
			if enabled.Contains(id.Text) || slices.Contains(named, id.Text) {
				continue
			}
			named = append(named, id.Text)
			if !slices.Contains(missing, id.Text) {
				missing = append(missing, id.Text)
			}
			f := Finding{
				Line:     id.Line,
				Instance: in.ID,
				Reason:   fmt.Sprintf("It names the extension %s, which is not in `service::extensions`. That passes `validate`, and ends the collector at the next start or reload.", id.Text),
				Fix:      Fix{Text: "Enable it."},
			}
			if !c.isExtension(id.Text) {
				f.Fix.Text = "Define it under `extensions` and enable it, or correct the name."
			}
			findings = append(findings, f)
		}
	}
	// A list replaces another whole, so each fix has them all.
	for i := range findings {
		findings[i].Fix.Config = snippet(append(enabled.Written(), missing...), "service", "extensions")
		findings[i].Fix.Example = slices.ContainsFunc(missing, func(id string) bool { return !c.isExtension(id) })
	}
	return findings
}

func (c collector) isExtension(id string) bool { return c.root.Get("extensions", id).IsSet() }

// ambiguousKeys name an extension in some components, and something else in others.
var ambiguousKeys = []string{"additional_auth", "encoding", "encoding_extension", "extension", "k8s_leader_elector", "storage", "storage_id"}

// references lists the ids of extensions in a component's settings. hasStorage says that "storage" at this level is one.
func (c collector) references(settings effective.Value, hasStorage bool) []effective.Value {
	if !settings.IsOn() {
		return nil
	}
	var ids []effective.Value
	for _, v := range settings.Children {
		switch {
		case v.Key == "middlewares":
			for _, middleware := range v.Children {
				ids = append(ids, middleware.Get("id"))
			}
		case v.Key == "watch_observers":
			ids = append(ids, v.Children...)
		case v.Key == "authenticator" && settings.Key == "auth",
			v.Key == "storage" && hasStorage,
			slices.Contains(ambiguousKeys, v.Key) && c.isExtension(v.Text):
			ids = append(ids, v)
		default:
			ids = append(ids, c.references(v, v.Key == "sending_queue")...)
		}
	}
	return slices.DeleteFunc(ids, func(id effective.Value) bool { return id.Text == "" || id.Unknown })
}
