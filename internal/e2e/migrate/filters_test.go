// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package migrate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

type object = map[string]any

// generator draws filter configs and data from one small vocabulary, so that they often meet.
type generator struct{ *rand.Rand }

func pick[T any](g generator, from ...T) T { return from[g.IntN(len(from))] }

func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

func some[T any](g generator, most int, draw func() T) []T {
	items := make([]T, 1+g.IntN(most))
	for i := range items {
		items[i] = draw()
	}
	return items
}

var (
	keys = []string{"env", "code", `odd "key"`}
	// words are data. In a config, each dollar is doubled.
	words    = []string{"prod", "prod-eu", "test", "api.calls", "api_calls", "", "5", "true", "a\nb", `C:\dir "x"`, "it's #1", "${HOME}", "$$", "größe"}
	patterns = []string{"prod", "^prod$", "^api.calls", `api\.`, ".*", ".+", "^$", "e", "test|eu$", "(?i)PROD", "^a.b$", `\\dir "`, `\$$\{`, "ru", ".*service.*", "5", `^\d+$`, "^5$", `^[-25].{0,2}$`, "^...$"}
	// contexts holds each signal's OTTL contexts, outermost first.
	contexts = map[string][]string{
		"metrics":  {"resource", "scope", "metric", "datapoint"},
		"logs":     {"resource", "scope", "log"},
		"traces":   {"resource", "scope", "span", "spanevent"},
		"profiles": {"resource", "scope", "profile"},
	}
	signals = []string{"metrics", "logs", "traces", "profiles"}
	// environment is what the references in generated configs stand for.
	environment = []string{"WORD=prod", "LIMIT=5", "MODE=propagate", `CONDITION=attributes["env"] == "test"`}
)

func (g generator) word() string { return strings.ReplaceAll(pick(g, words...), "$", "$$") }

// term returns a test on one level, where "@" stands before each path.
func (g generator) term(context string) string {
	word, pattern := fmt.Sprintf("%q", g.word()), fmt.Sprintf("%q", pick(g, patterns...))
	attribute := fmt.Sprintf("@attributes[%q]", pick(g, keys...))
	onAttributes := []string{
		attribute + " == " + word, attribute + " == " + word, attribute + " == 5", attribute + " > ${env:LIMIT}",
		attribute + ` == "${env:WORD}"`, "IsMatch(" + attribute + ", " + pattern + ")",
		// Len fails on a number, which is what error_mode is for.
		"(" + attribute + " == 5 and Len(" + attribute + ") == 1)",
	}
	onName := []string{"@name == " + word, "IsMatch(@name, " + pattern + ")"}
	switch context {
	case "scope":
		return pick(g, append(onName, "@version == "+word)...)
	case "metric":
		return pick(g, append(onName, "@type == METRIC_DATA_TYPE_SUM", "Len(@data_points) == 1", "Len(@data_points) > 2",
			`(@name != "" and HasAttrKeyOnDatapoint("env"))`, `(@name != "" and HasAttrOnDatapoint("env", "prod"))`)...)
	case "log":
		return pick(g, append(onAttributes, "@severity_number < SEVERITY_NUMBER_INFO", "IsMatch(@body, "+pattern+")")...)
	case "span":
		return pick(g, slices.Concat(onAttributes, onName, []string{"@kind == SPAN_KIND_SERVER", "Len(@events) == 0", "Len(@events) > 1"})...)
	case "spanevent":
		return pick(g, append(onAttributes, onName...)...)
	case "profile":
		return pick(g, "@original_payload_format == "+word, "@duration_unix_nano > 5")
	default:
		return pick(g, onAttributes...)
	}
}

// condition is written for the context: with bare paths at that level, or with all of them prefixed.
func (g generator) condition(signal, context string, bare bool) string {
	prefix := context + "."
	if bare {
		prefix = ""
	}
	text := strings.ReplaceAll(g.term(context), "@", prefix)
	if depth := slices.Index(contexts[signal], context); depth > 0 && g.chance(40) {
		outer := contexts[signal][g.IntN(depth)]
		name := outer
		if outer == "scope" && bare {
			name = "instrumentation_scope"
		}
		// These functions exist only in the metric context.
		if term := g.term(outer); !strings.Contains(term, "HasAttr") {
			text = strings.ReplaceAll(term, "@", name+".") + pick(g, " and ", " and not ", " or ") + text
		}
	}
	return text
}

// context favors the inner levels, as a rule on an outer one leaves little for the next.
func (g generator) context(signal string) string {
	all := contexts[signal]
	return all[max(g.IntN(len(all)), g.IntN(len(all)))]
}

func (g generator) withErrorMode(config object) object {
	if g.chance(40) {
		config["error_mode"] = pick(g, "ignore", "silent", "propagate", "propagate", "${env:MODE}")
	}
	return config
}

// filter returns a filter's config, in a form drawn anew for each of the signals.
func (g generator) filter(signals ...string) object {
	config := g.withErrorMode(object{})
	for _, signal := range signals {
		inferred := func() string { return g.condition(signal, g.context(signal), false) }
		conditionsKey := strings.TrimSuffix(signal, "s") + "_conditions"
		switch form := g.IntN(5); {
		case form == 0:
			config[conditionsKey] = some(g, 3, inferred)
		case form == 1:
			config[conditionsKey] = some(g, 2, func() object {
				if g.chance(40) {
					return g.withErrorMode(object{"conditions": some(g, 2, inferred)})
				}
				context := g.context(signal)
				return g.withErrorMode(object{"context": context, "conditions": some(g, 2, func() string { return g.condition(signal, context, true) })})
			})
		case form == 2 || signal == "profiles":
			config[signal] = g.contextLists(signal)
		default:
			sides := object{}
			for _, side := range pick(g, []string{"include"}, []string{"exclude"}, []string{"exclude"}, []string{"include", "exclude"}) {
				sides[side] = g.properties(signal)
			}
			config[strings.Replace(signal, "traces", "spans", 1)] = sides
		}
	}
	return config
}

func (g generator) contextLists(signal string) object {
	lists := object{}
	for range 2 {
		context := g.context(signal)
		if context == "scope" {
			context = "resource"
		}
		conditions := some(g, 2, func() string { return g.condition(signal, context, true) })
		if context != "metric" && context != "profile" && g.chance(10) {
			conditions = append(conditions, "${env:CONDITION}")
		}
		lists[strings.Replace(context, "log", "log_record", 1)] = conditions
	}
	return lists
}

// properties returns what stands under include or exclude.
func (g generator) properties(signal string) object {
	if signal == "metrics" && g.chance(8) {
		return object{"match_type": "expr", "expressions": []string{`MetricName == "prod"`}}
	}
	strict := g.chance(50)
	text := func() string {
		if strict {
			return g.word()
		}
		return pick(g, patterns...)
	}
	texts := func() any { return some(g, 4, text) }
	attributes := func() any {
		return some(g, pick(g, 1, 1, 2), func() object {
			attribute := object{"key": pick(g, keys...)}
			switch {
			case strict && g.chance(40):
				attribute["value"] = pick[any](g, 5, -7, wholeDouble(5), 2.5, true, "${env:LIMIT}")
			case g.chance(80):
				attribute["value"] = text()
			}
			return attribute
		})
	}
	type property struct {
		key  string
		draw func() any
	}
	choices := map[string][]property{
		"metrics": {{"metric_names", texts}, {"resource_attributes", attributes}},
		"logs": {
			{"bodies", texts},
			{"severity_texts", texts},
			{"record_attributes", attributes},
			{"resource_attributes", attributes},
			{"severity_number", func() any {
				return object{"min": pick(g, "info", "WARN", "Error2", "9", ""), "match_undefined": g.chance(50)}
			}},
		},
		"traces": {
			{"services", texts},
			{"span_names", texts},
			{"attributes", attributes},
			{"resources", attributes},
			{"libraries", func() any {
				return []object{pick(g, object{"name": text()}, object{"name": text(), "version": text()})}
			}},
			{"span_kinds", func() any {
				return some(g, 2, func() string { return pick(g, "SPAN_KIND_SERVER", "SPAN_KIND_CLIENT") })
			}},
		},
	}[signal]
	properties := object{"match_type": map[bool]string{true: "strict", false: "regexp"}[strict]}
	for range pick(g, 1, 1, 2) {
		p := pick(g, choices...)
		properties[p.key] = p.draw()
	}
	return properties
}
