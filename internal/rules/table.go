// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

// Table is a compiled list of rules. It does not change, and is safe for concurrent use.
type Table struct {
	ladder ladder
	rules  []rule // the last is the default
	items  *program
	events *program // nil without spanevent conditions
	memos  int
	// refused is the frame of what follows a failure under propagate.
	refused    frame
	overBudget bool

	routes  []route // by fate
	outputs [][]pipeline.ID
}

type rule struct {
	key        string // in YAML, with the name
	name       string
	action     Action
	dryRun     bool
	errorMode  ottl.ErrorMode
	pipelines  []pipeline.ID
	fate       fate
	conditions []*condition
	warning    string
}

func (t *Table) defaultRule() int32 { return int32(len(t.rules) - 1) }

func ruleKey(list string, i int, name string) string {
	return fmt.Sprintf("%s[%d] (%q)", list, i, clip(name, maxNameBytes))
}

// clip bounds text that goes into a message.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

func checkName(name string, i int, first map[string]int) error {
	earlier, taken := first[name]
	switch {
	case name == "":
		return errors.New("a rule needs one")
	case len(name) > maxNameBytes:
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(name), maxNameBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return errors.New("it must be UTF-8 without control characters")
	case taken:
		return fmt.Errorf("rule %d has the same one", earlier)
	}
	first[name] = i
	return nil
}

// compile checks the names, contexts and conditions of list, whose YAML key is key.
// The table has no routes yet. With errors it holds what was valid, or is nil.
func compile(key string, l ladder, list []RouteRule) (_ *Table, err error) {
	defer recoverTo(&err, key+": compiling")
	if err := checkLimits(key, list); err != nil {
		return nil, err
	}
	t := &Table{ladder: l}
	var errs []error
	names, verdicts := map[string]int{}, l.validateAll(list)
	for i, spec := range list {
		r := rule{
			key: ruleKey(key, i, spec.Name), name: spec.Name, action: spec.Action,
			dryRun: spec.DryRun, errorMode: spec.ErrorMode, pipelines: spec.Pipelines,
		}
		if err := checkName(spec.Name, i, names); err != nil {
			errs = append(errs, fmt.Errorf("%s: name: %w", r.key, err))
		}
		errs = append(errs, r.acceptConditions(l, spec.Rule, verdicts[i])...)
		t.rules = append(t.rules, r)
	}
	t.rules = append(t.rules, rule{name: DefaultRule})
	if len(errs) == 0 {
		t.arrange()
	}
	return t, errors.Join(errs...)
}

func (r *rule) acceptConditions(l ladder, spec Rule, verdicts []verdict) (errs []error) {
	if _, err := l.named(spec.Context); err != nil {
		return []error{fmt.Errorf("%s: context: %w", r.key, err)}
	}
	if len(spec.Conditions) == 0 {
		return []error{fmt.Errorf(`%s: conditions: a rule needs at least one; "true" matches everything`, r.key)}
	}
	for i, v := range verdicts {
		if v.err != nil {
			errs = append(errs, fmt.Errorf("%s: conditions[%d]: %w", r.key, i, v.err))
			continue
		}
		r.conditions = append(r.conditions, v.condition)
	}
	return errs
}

// arrange lowers the valid conditions, and builds the programs.
func (t *Table) arrange() {
	lw := newLowerer(t.ladder)
	earlier := shadow{takers: map[shadowKey]string{}}
	var items, events []clause
	for i := range t.defaultRule() {
		r := &t.rules[i]
		for j, c := range r.conditions {
			lw.lower(c)
			clauses := &items
			if c.context == eventContext {
				clauses = &events
			}
			for _, part := range splitAlternatives(c.root) {
				*clauses = append(*clauses, clause{order: int32(len(*clauses)), rule: i, condition: j, terms: part.operands(opAnd)})
			}
		}
		r.warning = earlier.review(r)
		for _, c := range r.conditions {
			c.source = syntax.Source{} // Its tokens would be much of a large table's memory.
		}
	}
	ix := indexer{rules: t.rules, budget: budget{left: maxIndexBytes}}
	if t.items = ix.build(items); len(events) > 0 {
		t.events = ix.build(events)
	}
	t.memos, t.refused = ix.memos, frame{next: levels, rule: t.defaultRule()}
	t.overBudget = lw.budget.exceeded || ix.budget.exceeded
}

// OverBudget reports whether some conditions are tried in turn only because the
// table has used up its memory for expanding patterns or for indexing lists.
func (t *Table) OverBudget() bool { return t.overBudget }

// Warnings names each rule that no item can reach.
func (t *Table) Warnings() []string {
	var warnings []string
	for _, r := range t.rules {
		if r.warning != "" {
			warnings = append(warnings, r.key+" is unreachable: "+r.warning)
		}
	}
	return warnings
}

// RuleInfo describes a compiled rule.
type RuleInfo struct {
	Name      string
	Action    Action
	DryRun    bool
	Pipelines []pipeline.ID
	// Level is the deepest context at which the rule has something to decide.
	Level string
	// Fallback lists the terms that OTTL evaluates. A rule with none is on the fast path.
	Fallback []string
	// Warning says why no item can reach the rule, if that is so.
	Warning string
}

// Rules describes the rules, in order.
func (t *Table) Rules() []RuleInfo {
	infos := make([]RuleInfo, t.defaultRule())
	for i := range infos {
		infos[i] = t.describe(&t.rules[i])
	}
	return infos
}

// Default describes what becomes of the items that no rule takes.
func (t *Table) Default() RuleInfo {
	info := t.describe(&t.rules[t.defaultRule()])
	info.Level = ""
	return info
}

func (t *Table) describe(r *rule) RuleInfo {
	info := RuleInfo{Name: r.name, Action: r.action, DryRun: r.dryRun, Pipelines: slices.Clone(r.pipelines), Warning: r.warning}
	deepest := resourceLevel
	for _, c := range r.conditions {
		if deepest = max(deepest, c.root.level); c.context == eventContext {
			deepest = detailLevel
		}
		info.Fallback = append(info.Fallback, c.fallback...)
	}
	info.Level = t.ladder[deepest].name
	return info
}
