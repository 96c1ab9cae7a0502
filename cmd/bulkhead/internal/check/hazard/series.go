// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

func unboundedSpanMetrics(c collector) []Finding {
	var findings []Finding
	for _, in := range c.instances(suspect.SpanMetrics.Name) {
		temporality, limit := in.Get("aggregation_temporality"), in.Get("aggregation_cardinality_limit")
		series, resources := in.Get("series_expiration"), in.Get("metrics_expiration")
		// With delta temporality, each flush lets all series go.
		if temporality.Text == "AGGREGATION_TEMPORALITY_DELTA" || temporality.Unknown {
			continue
		}
		isCapped := limit.Int() > 0 || limit.Unknown
		f := Finding{Line: in.Line, Instance: in.ID, fault: finding.Finding{Kind: finding.State, Component: suspect.SpanMetrics, Instance: in.ID}}
		switch {
		case isCapped && slices.ContainsFunc([]effective.Value{series, resources}, mayExpire):
			continue
		case isCapped:
			f.Level = Upgrade
			f.Reason = "Its series are capped for each resource, but never expire, so those of resources that are gone stay in memory."
		case mayExpire(series):
			f.Level = Upgrade
			f.Reason = "Its series expire, but have no cap, so a burst of new span names stays in memory until then."
		case mayExpire(resources):
			f.Reason = "It has no cardinality limit, and `metrics_expiration` lets go only of a resource that sends no spans at all. One id in a span name makes it grow until the kill."
		default:
			f.Reason = "It has no cardinality limit and no expiry. One id in a span name or a dimension makes it grow until the kill."
		}
		findings = append(findings, f)
	}
	return findings
}

func mayExpire(key effective.Value) bool {
	d, _ := key.Duration()
	return d > 0 || key.Unknown
}

func detailedTelemetry(c collector) []Finding {
	metrics := c.root.Get("service", "telemetry", "metrics")
	level := metrics.Get("level")
	// Views choose what is kept, and the Collector takes them only at this level.
	if !strings.EqualFold(level.Text, "detailed") || len(metrics.Get("views").Children) > 0 {
		return nil
	}
	f := Finding{
		Line:     level.Line,
		Instance: "service::telemetry",
		Reason:   "At the level detailed, the collector measures the requests to its servers, with attributes whose values the clients choose.",
		fault:    finding.Finding{Kind: finding.State, Component: suspect.Component{Name: "telemetry", Kind: suspect.Telemetry}},
	}
	if !c.hasServer() {
		f.Level = Upgrade
		f.Reason = "The level detailed costs series and time, though no receiver here is known to have a server whose clients could add more."
	}
	return []Finding{f}
}
