// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package parse

import (
	"context"
	"errors"
	"fmt"

	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/ottlmetric"
	profilefuncs "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/contexts/xprofile/ottlfuncs"
	"github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/ottlfuncs"
	experimentalfuncs "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/ottl/xottl/ottlfuncs"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/rules/parse/syntax"
)

// converters returns those that the filter processor has in every context, and the extra ones.
func converters[K any](extra ...ottl.Factory[K]) map[string]ottl.Factory[K] {
	all := experimentalfuncs.WithExperimentalConverters(profilefuncs.WithProfileConverters(ottlfuncs.StandardConverters[K]()))
	for _, f := range extra {
		all[f.Name()] = f
	}
	return all
}

// impureConverters can answer differently for the same data. OTTL does not mark them, so
// TestEveryConverterIsClassified fails when it gains a converter that nobody has looked at.
var impureConverters = []string{"Now", "UUID", "UUIDv7"}

// Impure reports whether s can answer differently for the same data.
// One answer of such a term cannot stand for all the items of a container.
func Impure(s syntax.Source) bool { return s.Mentions(impureConverters...) }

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

type pointList[P any] interface {
	Len() int
	At(int) P
}

func testFirst[P interface{ Attributes() pcommon.Map }, L pointList[P]](points L, key string, test func(pcommon.Value) bool) bool {
	for i := range points.Len() {
		if v, ok := points.At(i).Attributes().Get(key); ok {
			return test(v)
		}
	}
	return false
}
