// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/advice"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

const admissionPackage = "admissionextension"

// servers lists the settings that may have an endpoint and middlewares: each protocol that is on, or else the receiver's own.
func servers(receiver effective.Value) []effective.Value {
	protocols := slices.DeleteFunc(slices.Clone(receiver.Get("protocols").Children), func(p effective.Value) bool { return !p.IsOn() })
	if len(protocols) == 0 {
		return []effective.Value{receiver}
	}
	return protocols
}

// hasMiddleware reports whether the server has, or may have, an extension of the package before it that does more than count.
func (c collector) hasMiddleware(server effective.Value, pkg string) bool {
	middlewares := server.Get("middlewares")
	return !middlewares.IsWhole() || slices.ContainsFunc(middlewares.Children, func(m effective.Value) bool {
		id := m.Get("id")
		return id.Unknown || packageOf(suspect.Extension, id.Text) == pkg && c.root.Get("extensions", id.Text, "dry_run").Text != "true"
	})
}

func openReceivers(c collector) []Finding {
	doors := c.instances(admissionPackage)
	var findings []Finding
	for _, in := range c.instances("otlpreceiver") {
		var open []string
		for _, server := range in.Get("protocols").Children {
			if server.IsOn() && !isLocal(server) && !c.hasMiddleware(server, admissionPackage) {
				open = append(open, server.Key)
			}
		}
		if len(open) == 0 {
			continue
		}
		line := in.Line
		if len(open) == 1 {
			line = in.Get("protocols", open[0]).Line
		}
		f := Finding{
			Level:    Upgrade,
			Line:     line,
			Instance: in.ID,
			Reason: fmt.Sprintf("Nothing bounds the requests that other hosts have in flight over %s. "+
				"A burst of them can kill the collector before a memory_limiter has looked.", strings.Join(open, " and ")),
			fault: finding.Finding{Kind: finding.Storm, Component: in.Component(), Instance: in.ID},
		}
		switch {
		case len(doors) == 0:
			f.Fix.Text = "The collector must be built with " + advice.AdmissionModule + "."
		case doors[0].Get("dry_run").Text != "true":
			// The collector has a door, and this is a way around it.
			f.Level = Hazard
			f.Reason += " " + doors[0].ID + " guards only the servers that name it."
		}
		findings = append(findings, f)
	}
	return findings
}

func uncappedScrapers(c collector) []Finding {
	var findings []Finding
	for _, in := range c.instances("hostmetricsreceiver") {
		if !scrapesEveryProcess(in.Value) {
			continue
		}
		settings := map[string]string{"max_processes": "100", "max_groups": "50"}
		for _, key := range []string{"collection_interval", "root_path"} {
			if value := in.Get(key).Raw; value != "" {
				settings[key] = value
			}
		}
		id := "cappedprocess"
		if _, name, ok := strings.Cut(in.ID, "/"); ok {
			id += "/" + name
		}
		findings = append(findings, Finding{
			Line:     in.Get("scrapers", "process").Line,
			Instance: in.ID,
			Reason:   "The process scraper sends a resource for every process, so each scrape, and the series after it, grow with whatever the host starts.",
			Fix: Fix{
				Text: "List the programs that matter under its `include`. Or move the `process` block's keys to a cappedprocess receiver, " +
					"remove the block, and name that receiver in the same pipelines.",
				Drops:   "With `include` the other processes go unseen. cappedprocess sums them, so totals stay true.",
				Config:  snippet(settings, "receivers", id),
				Example: true,
			},
		})
	}
	return findings
}

func scrapesEveryProcess(hostMetrics effective.Value) bool {
	scraper := hostMetrics.Get("scrapers", "process")
	names := scraper.Get("include", "names")
	matchesAll := func(name effective.Value) bool {
		return slices.Contains([]string{".", ".*", ".+"}, strings.Trim(name.Text, "^$"))
	}
	return scraper.IsSet() && names.IsWhole() && (len(names.Children) == 0 || slices.ContainsFunc(names.Children, matchesAll))
}
