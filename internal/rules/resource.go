// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"errors"
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlresource"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.uber.org/zap"
)

// ResourceRule is a named list of conditions on the resource, of which any one must hold.
type ResourceRule struct {
	Name       string
	Conditions []string
}

// ResourceMatcher finds the first rule that a resource matches. It is safe for concurrent use.
type ResourceMatcher struct {
	rules [][]*ottl.Condition[*ottlresource.TransformContext]
}

// CompileResource reports all errors at once, each under key, the YAML key of the list.
func CompileResource(key string, list []ResourceRule) (*ResourceMatcher, error) {
	p, err := ottlresource.NewParser(ottlfuncs.StandardConverters[*ottlresource.TransformContext](), component.TelemetrySettings{Logger: zap.NewNop()})
	if err != nil {
		return nil, err
	}
	m := &ResourceMatcher{}
	for i, r := range list {
		conditions, parseErr := p.ParseConditions(r.Conditions)
		if parseErr != nil {
			err = errors.Join(err, fmt.Errorf("%s[%d] (%q): %w", key, i, r.Name, parseErr))
		}
		m.rules = append(m.rules, conditions)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Match returns the index of the first rule that matches, or -1. A condition that
// fails does not match; the index holds even if the first such failure is returned.
func (m *ResourceMatcher) Match(ctx context.Context, resource pcommon.Resource, schemaURL string) (index int, failure error) {
	tc := ottlresource.NewTransformContext(resource, (*schema)(&schemaURL))
	defer tc.Close()
	for i, conditions := range m.rules {
		for _, c := range conditions {
			ok, err := c.Eval(ctx, tc)
			if err == nil && ok {
				return i, failure
			}
			if failure == nil {
				failure = err
			}
		}
	}
	return -1, failure
}

type schema string

func (s *schema) SchemaUrl() string     { return string(*s) }
func (s *schema) SetSchemaUrl(v string) { *s = schema(v) }
