// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package advice

// This file is for a config that has not failed yet.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// Foresee returns the advice that would prevent each finding, in their order. A finding
// has an Instance, and is one that For has advice on. Like For, it shares the memory among them.
func Foresee(c Collector, findings []finding.Finding) []Advice {
	var holders int64
	for _, f := range findings {
		if f.Kind == finding.Queue || f.Kind == finding.State && f.Component.Kind.Configured() {
			holders++
		}
	}
	list := make([]Advice, len(findings))
	for i, f := range findings {
		t := target{Collector: c, Finding: f, section: sectionOf(f), id: f.Instance, budget: c.share(holders), foreseen: true}
		t.cause, t.rule = ruleFor(f, t.id)
		if f.Kind == finding.Limiter {
			t.rule = sizeLimiter
		}
		list[i] = t.rule(t)
		list[i].Cause = t.cause
		list[i].Config = render(list[i].settings)
	}
	return list
}

// sizeLimiter defines a memory_limiter, or resizes one, so that it is left with one pair of keys.
func sizeLimiter(t target) Advice {
	a := Advice{
		Text:  "Size memory_limiter with `limit_percentage` and `spike_limit_percentage`, which follow the container's limit, or else the host's memory.",
		Drops: fmt.Sprintf("Above %d%% of the limit it refuses data, which is lost unless the sender retries.", limiterPercent-spikePercent),
	}
	unit, otherUnit := "percentage", "mib"
	whole := int64(100)
	if t.limitNeedsStating() {
		a.Text = "Size memory_limiter with `limit_mib` and `spike_limit_mib`." + t.sized()
		unit, otherUnit = otherUnit, unit
		whole = t.limitBytes() / mib
	}
	if !t.has("check_interval") {
		a.settings = append(a.settings, t.setText("check_interval", "1s"))
	}
	a.settings = append(a.settings, t.set("limit_"+unit, whole*limiterPercent/100), t.set("spike_limit_"+unit, whole*spikePercent/100))
	for _, key := range []string{"limit_" + otherUnit, "spike_limit_" + otherUnit} {
		if t.has(key) {
			a.settings = append(a.settings, t.set(key, 0))
		}
	}
	return a
}

// LimiterIsLow reports whether a memory_limiter that refuses data with that much memory in use leaves half of the limit unused.
func LimiterIsLow(usage, limit int64) bool { return 2*usage < limit }

// FullQueue estimates the memory that an exporter's queues take when its backend is down.
// The config must have the exporter's defaults. A size that is not known counts as zero.
func (c Collector) FullQueue(exporter string) int64 {
	t := target{Collector: c, section: "exporters", id: exporter}
	if (suspect.Instance{Kind: suspect.Exporter, ID: exporter}).Component() == suspect.RemoteWrite {
		switch {
		case t.has("wal"):
			return product(t.number("wal::buffer_size"), walEntry)
		case t.value("remote_write_queue::enabled") == "false":
			return 0
		}
		return product(t.number("remote_write_queue::queue_size"), t.request())
	}
	// With wait_for_result, the queue holds only the requests that are in flight.
	if t.value("sending_queue::enabled") == "false" || t.has("sending_queue::storage") || t.value("sending_queue::wait_for_result") == "true" {
		return 0
	}
	var unit int64
	switch cmp.Or(t.value("sending_queue::sizer"), "requests") {
	case "bytes":
		unit = expansion
	case "items":
		unit = usualRequest / usualItems
	case "requests":
		unit = t.request()
	}
	return product(t.number("sending_queue::queue_size"), unit*t.signals())
}

// request is the memory of one of the exporter's requests. It is less than usual if each of its pipelines caps its batches.
func (t target) request() int64 {
	var largest int64
	for _, p := range t.Config.Pipelines() {
		if !slices.Contains(p.Exporters, t.id) {
			continue
		}
		largest = max(largest, batchCap(t.Config, p))
	}
	return largest * usualRequest / usualItems
}

func batchCap(config *profilestore.Config, p profilestore.Pipeline) int64 {
	items := int64(usualItems)
	for _, id := range p.Processors {
		if size, _ := config.Int("processors::" + id + "::send_batch_max_size"); size > 0 && typeOf(id) == "batch" {
			items = min(items, size)
		}
	}
	return items
}

// product stops at a petabyte, so that neither it nor a sum of a few thousand overflows.
func product(count, size int64) int64 {
	return int64(min(float64(count)*float64(size), 1<<50))
}
