// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/filter/configfile"
)

// term is a piece of OTTL that may stand between "or"s.
type term struct {
	text   string
	origin *yaml.Node
}

// anyOf holds if one of its terms does. An empty one stands for a property that is not set, and always holds.
type anyOf []term

func (a anyOf) join() string {
	texts := make([]string, len(a))
	for i, t := range a {
		texts[i] = t.text
	}
	return strings.Join(texts, " or ")
}

// matcher translates the properties under one side of a filter, which is its include or its exclude key.
type matcher struct {
	*reader
	properties fields
	side       *yaml.Node
}

func newMatcher(r *reader, side configfile.Entry, known ...string) matcher {
	properties := r.fields(side.Value, append(known, "match_type")...)
	r.fields(properties["regexp"].Value, cacheKeys...)
	return matcher{r, properties, side.Key}
}

// drop returns the rule for a side that matches when all the properties hold.
func (m matcher) drop(part string, properties ...anyOf) []rule {
	properties = slices.DeleteFunc(properties, func(a anyOf) bool { return len(a) == 0 })
	if len(properties) == 0 {
		return nil
	}
	terms := properties[0]
	if len(properties) > 1 {
		all := make([]string, len(properties))
		for i, a := range properties {
			all[i] = a.join()
			if len(a) > 1 {
				all[i] = "(" + all[i] + ")"
			}
		}
		terms = anyOf{{text: strings.Join(all, " and ")}}
	}
	r := rule{part: m.side.Value + part, origin: m.side}
	for _, t := range terms {
		r.conditions = append(r.conditions, condition{text: t.text, origin: t.origin})
	}
	if m.side.Value == "include" {
		r.allowed = r.conditions
		r.conditions = []condition{{text: "not (" + terms.join() + ")"}}
	}
	return []rule{r}
}

// matchMetrics makes two rules, as the stock filter applies resource attributes and names each on their own.
func matchMetrics(r *reader, side configfile.Entry) []rule {
	m := newMatcher(r, side, "metric_names", "resource_attributes", "expressions", "regexp")
	if n := m.properties["match_type"].Value; r.fixed(n) == "expr" {
		r.refuse(n, "match_type expr is another language than OTTL")
	}
	return slices.Concat(
		m.drop(".resource", m.attributes("resource_attributes", "resource.attributes")...),
		m.drop("", m.oneOf("metric_names", "metric.name")),
	)
}

func matchLogs(r *reader, side configfile.Entry) []rule {
	m := newMatcher(r, side, "resource_attributes", "record_attributes", "severity_texts", "severity_number", "bodies")
	return m.drop("", slices.Concat(
		m.attributes("resource_attributes", "resource.attributes"),
		[]anyOf{m.severity(), m.oneOf("severity_texts", "log.severity_text")},
		m.attributes("record_attributes", "log.attributes"),
		[]anyOf{m.oneOf("bodies", "log.body.string")},
	)...)
}

func matchSpans(r *reader, side configfile.Entry) []rule {
	m := newMatcher(r, side, "services", "span_names", "span_kinds", "attributes", "resources", "libraries", "regexp")
	properties := append(m.attributes("resources", "resource.attributes"), m.services())
	for _, n := range r.list(m.properties["libraries"].Value) {
		library := r.fields(n, "name", "version")
		properties = append(properties, anyOf{m.test("scope.name", library["name"].Value)})
		if version := library["version"].Value; version != nil {
			properties = append(properties, anyOf{m.test("scope.version", version)})
		}
	}
	properties = append(properties, m.kinds(), m.oneOf("span_names", "span.name"))
	rules := m.drop("", append(properties, m.attributes("attributes", "span.attributes")...)...)
	if len(rules) == 0 {
		r.refuse(side.Key, "its %s names nothing to match, and filter refuses to start on that", side.Key.Value)
	}
	return rules
}

func (m matcher) isRegexp() bool {
	matchType := m.fixed(m.properties["match_type"].Value)
	if matchType != "strict" && matchType != "regexp" {
		m.refuse(m.side, "match_type %q is not one of strict, regexp", matchType)
	}
	return matchType == "regexp"
}

// pattern returns what n demands of a string, whatever the match type.
func (m matcher) pattern(n *yaml.Node) *regexp.Regexp {
	source := m.fixed(n)
	if !m.isRegexp() {
		source = "^" + regexp.QuoteMeta(source) + "$"
	}
	re, err := regexp.Compile(source)
	if err != nil {
		m.refuse(n, "%v", err)
		return regexp.MustCompile("")
	}
	return re
}

// test compares a path that always holds a string.
func (m matcher) test(path string, n *yaml.Node) term {
	if m.isRegexp() {
		return term{isMatch(path, m.pattern(n)), n}
	}
	return term{path + " == " + literal(m.fixed(n)), n}
}

func (m matcher) oneOf(key, path string) anyOf {
	var terms anyOf
	for _, n := range m.texts(m.properties[key].Value) {
		terms = append(terms, m.test(path, n))
	}
	return terms
}

func (m matcher) kinds() anyOf {
	if m.properties["span_kinds"].Value == nil || m.isRegexp() {
		return m.oneOf("span_kinds", "span.kind.deprecated_string")
	}
	var terms anyOf
	for _, n := range m.texts(m.properties["span_kinds"].Value) {
		kind := m.fixed(n)
		if !spanKind.MatchString(kind) {
			m.refuse(n, "%q is not a span kind, such as SPAN_KIND_SERVER", kind)
		}
		terms = append(terms, term{"span.kind == " + kind, n})
	}
	return terms
}

var (
	spanKind     = regexp.MustCompile(`^SPAN_KIND_(INTERNAL|SERVER|CLIENT|PRODUCER|CONSUMER)$`)
	severityName = regexp.MustCompile(`^(TRACE|DEBUG|INFO|WARN|ERROR|FATAL)[2-4]?$`)
	severityRank = regexp.MustCompile(`^([1-9]|1[0-9]|2[0-4])$`)
)

func (m matcher) severity() anyOf {
	n := m.properties["severity_number"].Value
	if n == nil {
		return nil
	}
	f := m.fields(n, "min", "match_undefined")
	least := strings.ToUpper(m.fixed(f["min"].Value))
	switch {
	case least == "":
		least = "SEVERITY_NUMBER_TRACE"
	case severityName.MatchString(least):
		least = "SEVERITY_NUMBER_" + least
	case !severityRank.MatchString(least):
		m.refuse(f["min"].Value, "%q is not a severity", least)
	}
	terms := anyOf{{text: "log.severity_number >= " + least}}
	var undefined bool
	if n := f["match_undefined"].Value; n != nil && (n.ShortTag() != "!!bool" || n.Decode(&undefined) != nil) {
		m.refuseShape(n, "true or false")
	}
	if undefined {
		terms = append(terms, term{text: "log.severity_number == SEVERITY_NUMBER_UNSPECIFIED"})
	}
	return terms
}

func isMatch(path string, re *regexp.Regexp) string {
	return fmt.Sprintf("IsMatch(%s, %s)", path, literal(re.String()))
}

// literal quotes a string for OTTL, and doubles each dollar that the Collector would take for its own.
func literal(s string) string {
	return ambiguousDollars.ReplaceAllStringFunc(strconv.Quote(s), func(run string) string {
		return strings.ReplaceAll(run, "$", "$$")
	})
}

var ambiguousDollars = regexp.MustCompile(`\$+\{|\${2,}`)
