// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/collector/pipeline"

	"github.com/bulkhead-otel/bulkhead/internal/rules/apply"
	"github.com/bulkhead-otel/bulkhead/internal/rules/lint"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse"
)

// forApply says what the rule's action does to an item. An action that neither keeps nor has pipelines drops.
func (r *rule) forApply() apply.Rule {
	return apply.Rule{
		Key:       r.key,
		Action:    string(r.Action),
		Keep:      r.Action == Keep,
		Pipelines: r.Pipelines,
		DryRun:    r.DryRun,
		ErrorMode: r.ErrorMode,
	}
}

func (r *rule) forLint() lint.Rule {
	return lint.Rule{Name: r.Name, DryRun: r.DryRun, Drops: r.Action == Drop, Routes: r.Action == Route, Conditions: r.compiled}
}

func checkProcessorAction(action Action) error {
	switch action {
	case Keep, Drop:
		return nil
	case "":
		return errors.New("a rule needs one, keep or drop")
	}
	return fmt.Errorf("must be keep or drop, not %q", action)
}

func (r *rule) checkConnectorAction(signal Signal) error {
	switch {
	case r.Action != Route && r.Action != Drop:
		return r.key.Wrap("action", fmt.Errorf("must be drop, or left out to route to `pipelines`, not %q", r.Action))
	case r.Action == Drop && len(r.Pipelines) > 0:
		return r.key.Wrap("pipelines", errors.New("a rule that drops has none"))
	case r.Action == Drop:
		return nil
	case len(r.Pipelines) == 0:
		return r.key.Wrap("pipelines", errors.New("a rule needs at least one, or `action: drop`"))
	case slices.ContainsFunc(r.parsed, (*parse.Condition).OnEvents):
		return r.key.Wrap("pipelines", errors.New("an event cannot leave its span, so a spanevent rule can only drop"))
	}
	return checkPipelines(signal, r.Pipelines, r.key.Of("pipelines"))
}

// defaultRule returns the rule for the items that no other rule takes.
func (s spec) defaultRule(signal Signal) (rule, error) {
	switch {
	case !s.connector:
		return newDefaultRule(s.defaultAction, nil), keyError(string(signal)+"::default", checkProcessorAction(s.defaultAction))
	case len(s.defaultPipelines) == 0:
		return newDefaultRule(Drop, nil), nil
	}
	key := fmt.Sprintf("'%s::default_pipelines'", signal)
	return newDefaultRule(Route, s.defaultPipelines), checkPipelines(signal, s.defaultPipelines, key)
}

func newDefaultRule(action Action, pipelines []pipeline.ID) rule {
	var r rule
	r.Name = DefaultRule
	r.key.Name = DefaultRule
	r.Action = action
	r.Pipelines = pipelines
	return r
}

func checkPipelines(signal Signal, ids []pipeline.ID, key string) error {
	var errs []error
	for i, id := range ids {
		if id.Signal().String() != string(signal) {
			errs = append(errs, fmt.Errorf("%s: %q is not a %s pipeline", key, id, signal))
		} else if slices.Contains(ids[:i], id) {
			errs = append(errs, fmt.Errorf("%s: %q is listed twice", key, id))
		}
	}
	return errors.Join(errs...)
}
