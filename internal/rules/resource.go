// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"sync"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// ResourceRule is a named list of conditions on the resource, of which any one must hold.
type ResourceRule struct {
	Name       string
	Conditions []string
}

// ResourceMatcher finds the first rule that a resource matches. It is safe for concurrent use.
type ResourceMatcher struct {
	table *Table
	walks sync.Pool
}

// CompileResource reports all errors at once, each under key, the YAML key of the list.
func CompileResource(key string, list []ResourceRule) (*ResourceMatcher, error) {
	specs := make([]RouteRule, len(list))
	for i, r := range list {
		specs[i].Rule = Rule{Name: r.Name, Context: resourceContext.name, Conditions: r.Conditions}
	}
	t, err := compile(key, ladder{resourceContext}, specs)
	if err != nil {
		return nil, err
	}
	return &ResourceMatcher{table: t, walks: sync.Pool{New: func() any { return newWalk(t) }}}, nil
}

// Warnings names each rule that no resource can reach.
func (m *ResourceMatcher) Warnings() []string { return m.table.Warnings() }

// Match returns the index of the first rule that matches, or -1. A condition that
// fails does not match; the index holds even if the first such failure is returned.
// A panic outside OTTL is returned as a failure, with the index -1.
func (m *ResourceMatcher) Match(ctx context.Context, resource pcommon.Resource, schemaURL string) (index int, failure error) {
	if len(m.table.items.entries) == 0 {
		return -1, nil
	}
	defer func() {
		if r := recover(); r != nil {
			index, failure = -1, newPanicError("matching the resource", r)
		}
	}()
	w := m.walks.Get().(*walk)
	w.ctx = ctx
	w.plan = w.plan[:0]
	f, _ := w.openResource(resource, schemaURL)
	if index = int(f.rule); f.rule == m.table.defaultRule() {
		index = -1
	}
	if f.noted {
		failure = w.failureOf(&w.items, f.live[0])
	}
	w.leave()
	m.walks.Put(w)
	return index, failure
}
