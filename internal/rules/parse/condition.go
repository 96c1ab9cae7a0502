// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package parse has OTTL check each condition, finds the condition's context, and explains
// OTTL's errors. Its subpackage syntax reads the structure of a condition that OTTL accepts.
package parse

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/bulkhead-otel/bulkhead/internal/rules/errtext"
	"github.com/bulkhead-otel/bulkhead/internal/rules/parse/syntax"
)

// Condition is one string of a rule, which OTTL has accepted.
type Condition struct {
	Source  syntax.Source
	Context *Context
	// Bare is set if the rule names the context, so that paths may leave it out.
	Bare bool
	// OTTL is OTTL's reading of the whole condition. [Contexts.ParseAll] may leave it nil.
	OTTL Parsed
}

// OnEvents reports whether the condition takes span events, and not items.
func (c *Condition) OnEvents() bool { return c.Context == eventContext }

// Deepest returns the deepest context that the paths in s name.
// A path without a context counts as one of bare, which may be nil.
func (cs Contexts) Deepest(s syntax.Source, bare *Context) *Context {
	deepest := cs[0]
	for _, root := range s.Roots() {
		if root == "otelcol" {
			continue // These paths have the same value for a whole batch.
		}
		if c := cmp.Or(cs.Find(root), bare); c != nil && c.Level > deepest.Level {
			deepest = c
		}
	}
	return deepest
}

// candidates returns the contexts to try, in order, for a condition whose rule names none.
func (cs Contexts) candidates(s syntax.Source) Contexts {
	if len(s.Roots()) == 0 && Impure(s) {
		// A condition such as `IsMatch(UUID(), "^0")` is meant to be asked anew for each item.
		return Contexts{cs.item()}
	}
	deepest := cs.Deepest(s, nil)
	if deepest == scopeContext && slices.Contains(s.Roots(), legacyScope) {
		// The scope context refuses the older name, and the user should see that error. A deeper context
		// would accept it, but for traces the deepest is spanevent, so the rule would take events and not spans.
		return Contexts{scopeContext}
	}
	// OTTL first tries the context that the paths name. If that lacks a converter
	// or an enum, it tries the contexts inside that one, from the deepest outwards.
	list := slices.Clone(cs[deepest.Level:])
	slices.Reverse(list[1:])
	return list
}

// Parse has OTTL read text in the named context. If that is nil, it uses the context that OTTL would infer.
func (cs Contexts) Parse(text string, named *Context) (*Condition, error) {
	c := &Condition{Source: syntax.Scan(text), Bare: named != nil}
	if c.Source.String() == "" {
		return nil, errors.New("the condition is empty")
	}
	candidates := Contexts{named}
	if named == nil {
		candidates = cs.candidates(c.Source)
	}
	var best error
	for _, context := range candidates {
		parsed, err := context.Parse(text, c.Bare)
		if err == nil {
			c.Context = context
			c.OTTL = parsed
			return c, nil
		}
		// The context that read furthest before it failed is the one that the user meant.
		if best == nil || offset(err) >= offset(best) {
			best = err
		}
	}
	return nil, c.diagnose(best, cs)
}

// Job is the input and the result of one call of [Contexts.Parse].
type Job struct {
	Text  string
	Named *Context

	Condition *Condition
	Err       error
}

// maxWorkers bounds the goroutines of ParseAll.
const maxWorkers = 8

// ParseAll fills in the result of each job. It uses several cores, because OTTL's
// parser takes most of the time that a large table needs.
//
// OTTL's reading of a condition holds its compiled patterns, which can take hundreds of megabytes
// in one table. So it is let go at once, unless needed says that it will be used.
func (cs Contexts) ParseAll(jobs []*Job, needed func(*Condition) bool) {
	run := func(job *Job) {
		defer errtext.Recover(&job.Err, "validation")
		job.Condition, job.Err = cs.Parse(job.Text, job.Named)
		if job.Err == nil && !needed(job.Condition) {
			job.Condition.OTTL = nil
		}
	}
	var group sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), maxWorkers, len(jobs))
	for first := range workers {
		group.Go(func() {
			for i := first; i < len(jobs); i += workers {
				run(jobs[i])
			}
		})
	}
	group.Wait()
}
