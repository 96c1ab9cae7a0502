// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"go.opentelemetry.io/collector/pipeline"
)

// A spec is a table of either component, in one form. It shares no memory with the config.
type spec struct {
	connector        bool
	errorMode        ottl.ErrorMode
	defaultAction    Action
	defaultPipelines []pipeline.ID
	rules            []RouteRule
}

// A compilation is kept with the config, which is validated once and then used by each of its pipelines.
type compilation struct {
	spec  spec
	table *Table
	err   error
}

// compilations guards the field of that name in every Config.
var compilations sync.Mutex

// Check reports every error of every table, each with its YAML key.
func (c *Config[T]) Check() error {
	errs := []error{checkErrorMode("error_mode", c.ErrorMode)}
	for _, signal := range Signals {
		errs = append(errs, c.compilation(signal).err)
	}
	return errors.Join(errs...)
}

// Compile returns the table for a signal. It compiles it again only if the config has changed.
func (c *Config[T]) Compile(signal Signal) (*Table, error) {
	done := c.compilation(signal)
	if err := errors.Join(checkErrorMode("error_mode", c.ErrorMode), done.err); err != nil {
		return nil, err
	}
	return done.table, nil
}

func (c *Config[T]) compilation(signal Signal) *compilation {
	i := slices.Index(Signals[:], signal)
	s := spec{errorMode: cmp.Or(c.ErrorMode, ottl.IgnoreError)}
	switch table := any([...]T{c.Metrics, c.Logs, c.Traces, c.Profiles}[i]).(type) {
	case FilterTable:
		s.defaultAction = cmp.Or(table.Default, Keep)
		for _, r := range table.Rules {
			s.rules = append(s.rules, RouteRule{Rule: r})
		}
	case RouteTable:
		s.connector, s.defaultPipelines, s.rules = true, slices.Clone(table.DefaultPipelines), slices.Clone(table.Rules)
	}
	for j := range s.rules {
		r := &s.rules[j]
		r.Conditions, r.Pipelines = slices.Clone(r.Conditions), slices.Clone(r.Pipelines)
	}

	compilations.Lock()
	defer compilations.Unlock()
	if done := c.compilations[i]; done == nil || !reflect.DeepEqual(done.spec, s) {
		table, err := s.compile(signal)
		c.compilations[i] = &compilation{spec: s, table: table, err: err}
	}
	return c.compilations[i]
}

func (s spec) compile(signal Signal) (*Table, error) {
	t, err := compile(string(signal)+"::rules", ladders[signal], s.rules)
	if t == nil {
		return nil, err
	}
	errs := []error{err}
	for i := range t.defaultRule() {
		r := &t.rules[i]
		if r.name == DefaultRule {
			errs = append(errs, fmt.Errorf("%s: name: it is reserved, to count the items that no rule takes", r.key))
		}
		errs = append(errs, checkErrorMode(r.key+": error_mode", r.errorMode))
		if r.errorMode = cmp.Or(r.errorMode, s.errorMode); r.dryRun && r.errorMode == ottl.PropagateError {
			r.errorMode = ottl.IgnoreError // a dry run changes nothing
		}
		if s.connector {
			errs = append(errs, r.checkRoute(signal))
		} else {
			errs = append(errs, checkAction(r.key+": action", r.action))
		}
	}

	last := &t.rules[t.defaultRule()]
	switch last.action, last.pipelines = s.defaultAction, s.defaultPipelines; {
	case !s.connector:
		errs = append(errs, checkAction(string(signal)+"::default", last.action))
	case len(last.pipelines) == 0:
		last.action = Drop
	default:
		last.action = Route
		errs = append(errs, checkPipelines(string(signal)+"::default_pipelines", signal, last.pipelines))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	t.planRoutes()
	return t, nil
}

func checkErrorMode(key string, mode ottl.ErrorMode) error {
	switch mode {
	case "", ottl.IgnoreError, ottl.SilentError, ottl.PropagateError:
		return nil
	}
	return fmt.Errorf("%s: must be ignore, silent or propagate, not %q", key, mode)
}

func checkAction(key string, action Action) error {
	switch action {
	case Keep, Drop:
		return nil
	case "":
		return fmt.Errorf("%s: a rule needs one, keep or drop", key)
	}
	return fmt.Errorf("%s: must be keep or drop, not %q", key, action)
}

func (r *rule) checkRoute(signal Signal) error {
	r.action = cmp.Or(r.action, Route)
	switch {
	case r.action != Route && r.action != Drop:
		return fmt.Errorf("%s: action: must be drop, or left out to route to `pipelines`, not %q", r.key, r.action)
	case r.action == Drop && len(r.pipelines) > 0:
		return fmt.Errorf("%s: pipelines: a rule that drops has none", r.key)
	case r.action == Drop:
		return nil
	case len(r.pipelines) == 0:
		return fmt.Errorf("%s: pipelines: a rule needs at least one, or `action: drop`", r.key)
	case slices.ContainsFunc(r.conditions, func(c *condition) bool { return c.context == eventContext }):
		return fmt.Errorf("%s: pipelines: an event cannot leave its span, so a spanevent rule can only drop", r.key)
	}
	return checkPipelines(r.key+": pipelines", signal, r.pipelines)
}

func checkPipelines(key string, signal Signal, ids []pipeline.ID) error {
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
