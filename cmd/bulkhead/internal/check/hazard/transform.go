// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// longestValue is the length at which the fixes cut a string.
const longestValue = 4096

var (
	// generators return another value at each call.
	generators = []string{"Now()", "UUID()", "UUIDv7()"}
	// everNewFields and everNewKeys differ from one item or one process to the next.
	everNewFields = []string{
		"trace_id", "trace_id.string", "span_id", "span_id.string", "time", "time_unix_nano",
		"start_time", "start_time_unix_nano", "end_time", "end_time_unix_nano", "value_double",
	}
	everNewKeys = []string{
		"process.pid", "process.command_line", "process.command_args", "session.id", "user.id", "enduser.id", "client.address",
		"url.full", "url.path", "url.query", "http.url", "http.target", "db.statement", "db.query.text",
	}
	// longFields and longKeys can have any length.
	longFields = []string{"body", "body.string", "attributes"}
	longKeys   = []string{"process.command_line", "process.command_args", "db.statement", "db.query.text", "exception.stacktrace"}
)

func unboundedStrings(c collector) []Finding {
	var findings []Finding
	for _, in := range c.instances("transformprocessor") {
		for _, signal := range []string{"traces", "metrics", "logs", "profiles"} {
			if !slices.ContainsFunc(c.pipelines, func(p pipeline) bool { return p.signal() == signal && p.processors.Contains(in.ID) }) {
				continue
			}
			statements := statementsOf(in.Get(strings.TrimSuffix(signal, "s") + "_statements"))
			for i, s := range statements {
				if s.editor != "set" {
					continue
				}
				namesSeries := signal == "metrics" && s.setsIdentity() || s.target == "span.name" && c.feedsSpanMetrics(in)
				if reason, fix := s.judge(namesSeries, statements[i+1:]); reason != "" {
					findings = append(findings, Finding{Line: s.Line, Instance: in.ID, Reason: reason, Fix: fix})
				}
			}
		}
	}
	return findings
}

// judge returns an empty reason if the value that s sets is bounded, by s itself or by a later statement.
func (s statement) judge(namesSeries bool, later []statement) (reason string, fix Fix) {
	field, _ := fieldOf(s.target)
	everNew := slices.IndexFunc(s.inputs, s.isEverNew)
	long := slices.IndexFunc(s.inputs, s.isLong)
	// An attribute of a resource is one copy for many items, which costs little.
	copiesToEach := s.builds && field == "attributes" && !s.writesOutward()
	switch {
	case field == "cache":
	case s.appendsForEachItem():
		reason = fmt.Sprintf("It appends to %s once for each %s, so the string grows with the batch, and is copied each time.", s.target, s.context)
		fix = Fix{
			Text: fmt.Sprintf("If it needs nothing of the %s, give it a group of its own with `context: %s`. "+
				"Or else stop it with this condition, joined by `and` to any that it has.", s.context, contextOf(s.target)),
			Config:  fmt.Sprintf("where (%[1]s == nil or Len(%[1]s) < %[2]d)", s.written, longestValue),
			Example: true,
		}
	case everNew >= 0 && namesSeries:
		reason = fmt.Sprintf("It puts %s into %s. Each new value is a new series, in the components after it and in the backend.", s.inputs[everNew], s.target)
		fix.Text = "Take " + s.inputs[everNew] + " out of the value, or use one with few values in its place, such as a route or a program's name."
	case long >= 0 && copiesToEach && !slices.ContainsFunc(later, s.isCutBy):
		attributes, _, _ := strings.Cut(s.written, "[")
		reason = fmt.Sprintf("It copies %s, which can have any length, into %s of each item, after memory_limiter has let the data in.", s.inputs[long], s.target)
		fix = Fix{
			Text:    "Add this statement after it.",
			Drops:   fmt.Sprintf("Each of those attributes is cut to %d bytes.", longestValue),
			Config:  fmt.Sprintf("- truncate_all(%s, %d)", attributes, longestValue),
			Example: true,
		}
	}
	if reason == "" || slices.ContainsFunc(later, s.isUndoneBy) {
		return "", Fix{}
	}
	return reason, fix
}

// appendsForEachItem takes any test of the target to stop the growth, except the test that it is set.
func (s statement) appendsForEachItem() bool {
	appends := s.builds && s.writesOutward() && slices.Contains(s.inputs, s.target)
	return appends && s.countInConditions(s.target) == s.countInConditions(s.target+"!=nil")
}

// writesOutward reports whether many items write to one resource or scope.
func (s statement) writesOutward() bool {
	shared := []string{"resource", "scope", "instrumentation_scope"}
	return slices.Contains(shared, contextOf(s.target)) && !slices.Contains(shared, s.context)
}

// setsIdentity reports whether the target tells one series of a metric from another.
func (s statement) setsIdentity() bool {
	field, _ := fieldOf(s.target)
	return field == "attributes" || s.target == "metric.name"
}

// isEverNew reports whether the input would give the target more values than there were series before.
func (s statement) isEverNew(input string) bool {
	field, key := fieldOf(input)
	if field != "attributes" {
		return slices.Contains(generators, input) || slices.Contains(everNewFields, field)
	}
	targetField, _ := fieldOf(s.target)
	// A plain copy is how an attribute is renamed or moved, and one beside the target already tells the series apart.
	isMoved := targetField == "attributes" && (!s.builds || contextOf(input) == contextOf(s.target))
	return !isMoved && slices.Contains(everNewKeys, key)
}

// isLong reports whether the statement makes another copy of an input that can have any length.
func (s statement) isLong(input string) bool {
	field, key := fieldOf(input)
	long := key == "" && slices.Contains(longFields, field) || field == "attributes" && slices.Contains(longKeys, key)
	return long && input != s.target && s.countInConditions("Len("+input+")<") == 0
}

// isUndoneBy reports whether a later statement rewrites or deletes the value that s sets.
func (s statement) isUndoneBy(later statement) bool {
	_, key := fieldOf(s.target)
	editsMap := strings.HasPrefix(s.target, later.target+"[")
	switch later.editor {
	case "replace_pattern", "replace_match":
		return later.target == s.target
	case "set":
		// A condition on the target may no longer hold once s has set it.
		return later.target == s.target && later.runsWherever(s) && later.countInConditions(s.target) == 0 && !slices.Contains(later.inputs, s.target)
	case "delete_key":
		return editsMap && strings.Contains(later.Text, `"`+key+`"`)
	case "keep_keys":
		return editsMap && !strings.Contains(later.Text, `"`+key+`"`)
	}
	return false
}

// runsWherever reports whether s has no condition but those of the other statement.
func (s statement) runsWherever(other statement) bool {
	return (s.condition == "" || s.condition == other.condition) && (s.groupCondition == "" || s.groupCondition == other.groupCondition)
}

func (s statement) isCutBy(later statement) bool {
	return later.editor == "truncate_all" && strings.HasPrefix(s.target, later.target+"[")
}

func (c collector) feedsSpanMetrics(in instance) bool {
	for stop := range c.graph.Downstream(in.Instance) {
		if stop.Component() == suspect.SpanMetrics {
			return true
		}
	}
	return false
}
