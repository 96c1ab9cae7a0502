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
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	mib = 1 << 20
	// highestPercent leaves the rest of the limit for what is not heap, which memory_limiter does not count.
	highestPercent = 90
)

func limiterFault(id string) finding.Finding {
	return finding.Finding{Kind: finding.Limiter, Component: suspect.MemoryLimiter, Instance: id}
}

func missingLimiters(c collector) []Finding {
	var findings []Finding
	for _, p := range c.pipelines {
		sources := c.unboundedSources(p)
		if len(sources) == 0 || c.isLimited(p, map[string]bool{}) {
			continue
		}
		f := Finding{
			Line:     p.line,
			Instance: p.id,
			Reason:   fmt.Sprintf("The pipeline has no memory_limiter, so nothing refuses the data of %s when memory runs short.", strings.Join(sources, ", ")),
		}
		if !slices.ContainsFunc(sources, c.canSurge) && !c.queuesOutgrowLimit() {
			f.Level = Upgrade
			f.Reason += " No receiver here is known to send more at one time than at another."
		}
		id, isDefined := c.limiterID()
		if !isDefined {
			f.fault = limiterFault(id)
		}
		f.Fix.Text = "Put " + id + " first among the pipeline's processors."
		f.Fix.Config = p.withProcessors(append([]string{id}, p.processors.Written()...))
		findings = append(findings, f)
	}
	return findings
}

// limiterID prefers a memory_limiter that is in use to one that is only defined.
func (c collector) limiterID() (id string, isDefined bool) {
	if limiters := c.instances(suspect.MemoryLimiter.Name); len(limiters) > 0 {
		return limiters[0].ID, true
	}
	for _, processor := range c.root.Get("processors").Children {
		if packageOf(suspect.Processor, processor.Key) == suspect.MemoryLimiter.Name && len(processor.Children) > 0 {
			return processor.Key, true
		}
	}
	return suspect.MemoryLimiter.Type(), false
}

// isLimited reports whether a refusal reaches the pipeline's receivers: from its own memory_limiter,
// or through connectors from that of each pipeline after it. It remembers its answers in seen.
func (c collector) isLimited(p pipeline, seen map[string]bool) bool {
	if limited, ok := seen[p.id]; ok {
		return limited
	}
	if !p.processors.IsWhole() || p.indexOf(suspect.MemoryLimiter.Name) >= 0 {
		return true
	}
	seen[p.id] = false
	if len(p.exporters.Children) == 0 || slices.ContainsFunc(p.processors.Children, acknowledges) {
		return false
	}
	for _, id := range p.exporters.Children {
		if !c.isConnector(id.Text) || !slices.Contains(passingConnectors, packageOf(suspect.Connector, id.Text)) {
			return false
		}
		for _, next := range c.pipelines {
			if next.receivers.Contains(id.Text) && !c.isLimited(next, seen) {
				return false
			}
		}
	}
	seen[p.id] = true
	return true
}

// passingConnectors hand data on at once, and return the next pipeline's error.
var passingConnectors = []string{"forwardconnector", "roundrobinconnector", "routingconnector", "routingfilterconnector"}

// acknowledges reports whether a processor answers for data before it passes that on.
func acknowledges(id effective.Value) bool {
	return slices.Contains([]string{suspect.Batch.Name, suspect.TailSampling.Name, "groupbytraceprocessor"}, packageOf(suspect.Processor, id.Text))
}

func lateLimiters(c collector) []Finding {
	var findings []Finding
	for _, p := range c.pipelines {
		at := p.indexOf(suspect.MemoryLimiter.Name)
		if at <= 0 || !p.processors.IsWhole() {
			continue
		}
		before, limiter := p.processors.Children[:at], p.processors.Children[at]
		ids := p.processors.Written()
		var reason string
		i := slices.IndexFunc(before, acknowledges)
		switch {
		case i >= 0:
			reason = fmt.Sprintf("%s comes after %s, which has already acknowledged the data. What it refuses is lost, and no sender slows down.", limiter.Text, before[i].Text)
		case len(c.unboundedSources(p)) > 0:
			reason = fmt.Sprintf("%s comes after %s, so memory is spent on data that it then refuses, and again on each retry.", limiter.Text, strings.Join(ids[:at], ", "))
		default:
			continue
		}
		findings = append(findings, Finding{
			Line:     limiter.Line,
			Instance: p.id,
			Reason:   reason,
			Fix:      Fix{Text: "Put it first.", Config: p.withProcessors(slices.Concat(ids[at:at+1], ids[:at], ids[at+1:]))},
		})
	}
	return findings
}

// limiters lists the processors and the extensions, which have the same keys.
func (c collector) limiters() []instance {
	return append(c.instances(suspect.MemoryLimiter.Name), c.instances("memorylimiterextension")...)
}

func mixedLimiters(c collector) []Finding {
	var findings []Finding
	for _, in := range c.limiters() {
		used, ignored := "limit_percentage", []string{"spike_limit_mib"}
		limit := in.Get("limit_mib")
		switch {
		case limit.Unknown:
			continue
		case limit.Int() > 0:
			used, ignored = "limit_mib", []string{"limit_percentage", "spike_limit_percentage"}
		}
		// Whoever writes limit_mib over a chart's percentages means the former.
		ignored = slices.DeleteFunc(ignored, func(key string) bool { return in.Get(key).Int() == 0 || in.Get(key).Default })
		if len(ignored) == 0 {
			continue
		}
		zeros := map[string]string{}
		for _, key := range ignored {
			zeros[key] = "0"
		}
		findings = append(findings, Finding{
			Line:     in.Get(ignored[0]).Line,
			Instance: in.ID,
			Reason:   fmt.Sprintf("It has both MiB and percentages. It goes by `%s`, and silently ignores `%s`.", used, strings.Join(ignored, "` and `")),
			Fix: Fix{
				Text:   "Keep the pair of keys that you mean. This keeps the one that counts now.",
				Config: snippet(zeros, string(in.Kind)+"s", in.ID),
			},
		})
	}
	return findings
}

func missizedLimiters(c collector) []Finding {
	var findings []Finding
	for _, in := range c.limiters() {
		key, reason := c.sizeFault(in)
		if reason == "" {
			continue
		}
		fault := finding.Finding{Kind: finding.Limiter, Component: in.Component(), Instance: in.ID}
		findings = append(findings, Finding{Line: key.Line, Instance: in.ID, Reason: reason, fault: fault})
	}
	return findings
}

// sizeFault returns an empty reason if the limiter suits the memory limit, or if that cannot be told.
func (c collector) sizeFault(in instance) (key effective.Value, reason string) {
	const tooLate = " It counts only the heap, and looks only now and then, so the kill can come first."
	limit := c.Limit.Bytes
	key = in.Get("limit_mib")
	spikeKey, unit := in.Get("spike_limit_mib"), float64(mib)
	if key.Int() == 0 && !key.Unknown {
		key = in.Get("limit_percentage")
		spikeKey, unit = in.Get("spike_limit_percentage"), float64(limit)/100
		if key.Int() > highestPercent {
			return key, fmt.Sprintf("Its limit is %d%% of the memory.", key.Int()) + tooLate
		}
	}
	hard := float64(key.Int()) * unit
	if limit == 0 || hard <= 0 {
		return key, ""
	}
	if key.Key == "limit_mib" && hard > float64(limit)*highestPercent/100 {
		return key, fmt.Sprintf("Its limit is %d MiB, and the collector is killed at %s.", key.Int(), text.Bytes(limit)) + tooLate
	}
	spike := float64(spikeKey.Int()) * unit
	if spike == 0 {
		// This is memory_limiter's default.
		spike = hard / 5
	}
	soft := int64(hard - spike)
	if !spikeKey.Unknown && advice.LimiterIsLow(soft+advice.IdleBytes, limit) {
		return key, fmt.Sprintf("It refuses data from %s of heap, while most of the limit of %s is unused.", text.Bytes(soft), text.Bytes(limit))
	}
	return key, ""
}
