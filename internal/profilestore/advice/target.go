// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package advice

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	// usualLimit stands in for a limit that is not known.
	usualLimit = 1024 * mib
	// IdleBytes is what a collector takes before it holds any telemetry.
	IdleBytes = 64 * mib
	// maxTargets bounds the advice on one run.
	maxTargets = 64
)

// target is one instance that a finding may be about.
type target struct {
	Collector
	finding.Finding
	// section is the instance's part of the config, such as "exporters". It is empty if the finding is about no component.
	section string
	// id is empty if it is not known.
	id    string
	cause string
	rule  rule
	// budget is the live heap that the instance may keep.
	budget int64
	// foreseen says that the fault has not happened yet.
	foreseen bool
}

// idPattern has no counted repeats, which would compile to megabytes in every collector.
var idPattern = regexp.MustCompile(`^[a-zA-Z]\w*(/[^\pZ\pC\pS]+)?$`)

// validID follows the Collector's own rule for an id. That has no room for a control character, or for
// the "$" of a reference that the Collector would expand, which a bundle from a stranger could hold.
func validID(id string) bool { return len(id) <= profilestore.MaxKeySize && idPattern.MatchString(id) }

// targets lists each instance once for each cause, and shares the memory among them.
func targets(c Collector, findings []finding.Finding) []target {
	var list []target
	var holders int64
	for _, f := range findings {
		for _, id := range idsOf(f) {
			t := target{Collector: c, Finding: f, section: sectionOf(f), id: id}
			t.cause, t.rule = ruleFor(f, id)
			isRepeat := slices.ContainsFunc(list, func(other target) bool { return other.cause == t.cause && other.id == id })
			if t.rule == nil || isRepeat || len(list) == maxTargets {
				continue
			}
			list = append(list, t)
			if _, holds := componentRules[t.cause]; holds {
				holders++
			}
		}
	}
	for i := range list {
		list[i].budget = c.share(holders)
	}
	return list
}

// share is the live heap that each of so many instances may keep.
func (c Collector) share(holders int64) int64 {
	// Without GOMEMLIMIT, garbage doubles the live heap. Half of what then fits is left for the rest of the pipeline.
	return max(c.limitBytes()-IdleBytes, IdleBytes/2) / 4 / max(holders, 1)
}

// idsOf returns one empty id if the finding names no instance.
func idsOf(f finding.Finding) []string {
	ids := slices.Clone(f.Candidates)
	if f.Instance != "" {
		ids = []string{f.Instance}
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return !validID(id) })
	if len(ids) == 0 {
		return []string{""}
	}
	return ids
}

func sectionOf(f finding.Finding) string {
	switch {
	case f.Kind == finding.Storm:
		// Its candidates may be of several types, and it then has no component.
		return "receivers"
	case f.Component.Kind == suspect.Queue:
		return "exporters"
	case f.Component.Kind.Configured():
		return string(f.Component.Kind) + "s"
	}
	return ""
}

func (c Collector) limitBytes() int64 { return cmp.Or(max(c.Limit.Bytes, 0), usualLimit) }

// limitNeedsStating reports whether memory_limiter and admission would not find the limit
// by themselves. They go by the cgroup's hard limit, or else by the host's memory.
func (c Collector) limitNeedsStating() bool {
	return c.Limit.Source == profilestore.LimitAssumed || c.Limit.Source == profilestore.LimitCgroupHigh
}

// sized is the sentence that ends the advice whose numbers follow from the limit.
func (c Collector) sized() string {
	if c.Limit.Bytes <= 0 {
		return " The memory limit is not known, so the sizes are for " + text.Bytes(usualLimit) + "."
	}
	return " The sizes are for the limit of " + text.Bytes(c.Limit.Bytes) + "."
}

// key is the whole path of one of the instance's keys.
func (t target) key(name string) string { return t.section + "::" + t.id + "::" + name }

func (t target) has(name string) bool { return t.Config.Has(t.key(name)) }

func (t target) value(name string) string { return t.Config.Get(t.key(name)).Value }

// number returns 0 for a key that is not set.
func (t target) number(name string) int64 {
	n, _ := t.Config.Int(t.key(name))
	return max(n, 0)
}

// duration returns the component's default for a key that is not set.
func (t target) duration(name string, byDefault time.Duration) time.Duration {
	if d, err := time.ParseDuration(t.value(name)); err == nil && d > 0 {
		return d
	}
	return byDefault
}

// shrink is the factor that brings what the instance held within its budget. It is at most a half, so that advice always changes something.
// Before a fault, nothing speaks against a size that is set.
func (t target) shrink() float64 {
	if t.foreseen {
		return 1
	}
	return min(0.5, float64(t.budget)/float64(max(t.Bytes, 1)))
}

// lower returns a size for a key that caps memory. The size that fits by estimate is too
// large if the key's present value was about the same, and the memory ran out anyway.
func (t target) lower(name string, estimate int64) int64 {
	size := float64(estimate)
	if present := t.number(name); present > 0 {
		size = min(size, float64(present)*t.shrink())
	}
	return roundDown(int64(size))
}

// timeToFill is how long the instance takes to fill its budget, if it lets go of what is older than kept.
func (t target) timeToFill(kept time.Duration) time.Duration {
	if growing := t.Measured.Sub(t.Since); !t.Since.IsZero() && growing > 0 {
		kept = min(kept, growing)
	}
	return time.Duration(float64(kept) * t.shrink())
}

// roundDown keeps two digits, as the sizes are estimates. The result is at least 1, as 0 often means no limit.
func roundDown(n int64) int64 {
	unit := int64(1)
	for n/unit >= 100 {
		unit *= 10
	}
	return max(n/unit*unit, 1)
}

// wholeSeconds rounds down, to no less than a second.
func wholeSeconds(d time.Duration) time.Duration { return max(d.Truncate(time.Second), time.Second) }
