// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/bulkhead-otel/bulkhead/internal/rules/internal/syntax"
)

// A condition is one string of a rule, which OTTL has accepted.
type condition struct {
	source  syntax.Source
	context *ottlContext
	bare    bool // the rule named the context, so paths need not

	root     *term
	fallback []string // the terms that are left to OTTL
	patterns []use
}

// A use is one call of IsMatch on a field.
type use struct {
	term    *term
	negated bool
}

func impure(s syntax.Source) bool { return s.Mentions("Now", "UUID", "UUIDv7") }

// guess returns the deepest context that s names. A bare path stands for the context bare.
func (l ladder) guess(s syntax.Source, bare *ottlContext) *ottlContext {
	deepest := l[0]
	for _, root := range s.Roots() {
		c := l.find(root)
		if c == nil && root != "otelcol" { // which is the same for a whole batch
			c = bare
		}
		if c != nil && c.level > deepest.level {
			deepest = c
		}
	}
	return deepest
}

// validate has OTTL parse text, in the named context or else in the one that OTTL infers.
func (l ladder) validate(text string, named *ottlContext) (*condition, error) {
	c := &condition{source: syntax.Scan(text), bare: named != nil}
	candidates := ladder{named}
	switch {
	case c.source.String() == "":
		return nil, errors.New("the condition is empty")
	case named != nil:
	case len(c.source.Roots()) == 0 && impure(c.source):
		candidates = ladder{l.item()}
	case l.guess(c.source, nil) == scopeContext && slices.Contains(c.source.Roots(), legacyScope):
		candidates = ladder{scopeContext} // which refuses the name; a lower one would make a rule on spans one on events
	default:
		// As in OTTL: the context that the paths name, or else the lowest that has the converters and enums.
		candidates = slices.Clone(l[l.guess(c.source, nil).level:])
		slices.Reverse(candidates[1:])
	}
	var best error
	for _, context := range candidates {
		// The evaluator is not kept. It holds the compiled patterns, and only terms that are left to OTTL need one.
		_, err := context.parse(text, c.bare)
		if err == nil {
			c.context = context
			return c, nil
		}
		// The context that read furthest is the one that was meant.
		if best == nil || offset(err) >= offset(best) {
			best = err
		}
	}
	return nil, c.explain(best, l)
}

// A verdict is the result of validate.
type verdict struct {
	condition *condition
	err       error
}

// maxParsers bounds the goroutines of validateAll.
const maxParsers = 8

// validateAll returns the verdicts by rule and condition. OTTL's parser is most of the time
// that a large table takes to compile, so it runs on several cores.
func (l ladder) validateAll(list []RouteRule) [][]verdict {
	verdicts := make([][]verdict, len(list))
	var jobs []func()
	for i, r := range list {
		named, err := l.named(r.Context)
		if err != nil {
			continue // the rule reports it
		}
		verdicts[i] = make([]verdict, len(r.Conditions))
		for j, text := range r.Conditions {
			v := &verdicts[i][j]
			jobs = append(jobs, func() {
				defer recoverTo(&v.err, "validation")
				v.condition, v.err = l.validate(text, named)
			})
		}
	}
	var group sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), maxParsers, len(jobs))
	for first := range workers {
		group.Go(func() {
			for i := first; i < len(jobs); i += workers {
				jobs[i]()
			}
		})
	}
	group.Wait()
	return verdicts
}

// ConditionInfo describes one condition.
type ConditionInfo struct {
	// Context is the one that was named, or else the one inferred.
	Context string
	// ReadsChildren is true if it looks at a metric's points or a span's events as a whole.
	ReadsChildren bool
	// Impure is true if it calls Now, UUID or UUIDv7.
	Impure bool
}

// Inspect validates one condition, as a rule with that context would. The context may be empty.
func Inspect(signal Signal, context, text string) (ConditionInfo, error) {
	l := ladders[signal]
	named, err := l.named(context)
	if err != nil {
		return ConditionInfo{}, err
	}
	if err = checkSize(text); err != nil {
		return ConditionInfo{}, err
	}
	c, err := l.validate(text, named)
	if err != nil {
		return ConditionInfo{}, err
	}
	return ConditionInfo{
		Context:       c.context.name,
		ReadsChildren: c.source.Mentions("HasAttrOnDatapoint", "HasAttrKeyOnDatapoint", "data_points", "events"),
		Impure:        impure(c.source),
	}, nil
}

// named returns the context that a rule names, or nil if it names none.
func (l ladder) named(name string) (*ottlContext, error) {
	if c := l.find(strings.ToLower(name)); c != nil || name == "" {
		return c, nil
	}
	var names []string
	for _, c := range l {
		names = append(names, c.name)
	}
	return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(names, ", "))
}
