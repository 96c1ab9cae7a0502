// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"context"
	"errors"
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlmetric"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// The filter processor adds these two converters from a package that is internal
// to contrib. The fields of their arguments name the parameters in OTTL.
type (
	keyArguments      struct{ Key string }
	keyValueArguments struct{ Key, ExpectedVal string }
)

var (
	hasAttrKeyOnDatapoint = pointConverter("HasAttrKeyOnDatapoint", func(a *keyArguments) (string, func(pcommon.Value) bool) {
		return a.Key, func(pcommon.Value) bool { return true }
	})
	hasAttrOnDatapoint = pointConverter("HasAttrOnDatapoint", func(a *keyValueArguments) (string, func(pcommon.Value) bool) {
		return a.Key, func(v pcommon.Value) bool { return v.Str() == a.ExpectedVal }
	})
)

// pointConverter tests an attribute of a metric's points. As in the filter
// processor, the first point that has the key decides, whatever the others hold.
func pointConverter[A any](name string, read func(*A) (key string, test func(pcommon.Value) bool)) ottl.Factory[*ottlmetric.TransformContext] {
	return ottl.NewFactory(name, new(A), func(_ ottl.FunctionContext, raw ottl.Arguments) (ottl.ExprFunc[*ottlmetric.TransformContext], error) {
		arguments, ok := raw.(*A)
		if !ok {
			return nil, fmt.Errorf("%s got arguments of type %T", name, raw)
		}
		key, test := read(arguments)
		return func(_ context.Context, tc *ottlmetric.TransformContext) (any, error) {
			switch m := tc.GetMetric(); m.Type() {
			case pmetric.MetricTypeGauge:
				return testFirst(m.Gauge().DataPoints(), key, test), nil
			case pmetric.MetricTypeSum:
				return testFirst(m.Sum().DataPoints(), key, test), nil
			case pmetric.MetricTypeHistogram:
				return testFirst(m.Histogram().DataPoints(), key, test), nil
			case pmetric.MetricTypeExponentialHistogram:
				return testFirst(m.ExponentialHistogram().DataPoints(), key, test), nil
			case pmetric.MetricTypeSummary:
				return testFirst(m.Summary().DataPoints(), key, test), nil
			}
			return nil, errors.New("the metric has no type")
		}, nil
	})
}

func testFirst[P interface{ Attributes() pcommon.Map }, L list[P]](points L, key string, test func(pcommon.Value) bool) bool {
	for i := range points.Len() {
		if v, ok := points.At(i).Attributes().Get(key); ok {
			return test(v)
		}
	}
	return false
}
