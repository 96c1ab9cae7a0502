// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package ringclassifier

import (
	"context"
	"strconv"
	"testing"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/processorhelper"
	"go.opentelemetry.io/collector/processor/processortest"
)

var skeletonIdentity = []string{"host.name", "service.name", "systemd.unit", "process.executable.name", "process.owner", "process.pid"}

// skeleton is the least that any such processor does: it reads the identity and
// two metrics, looks the process up in an LRU and sets the attribute.
type skeleton struct {
	processor.Metrics
	entries  *lru.Cache[uint64, *usage]
	identity []byte
}

type usage struct{ seconds, bytes float64 }

func newSkeleton(tb testing.TB) *skeleton {
	entries, err := lru.New[uint64, *usage](100_000)
	require.NoError(tb, err)
	s := &skeleton{entries: entries}
	s.Metrics, err = processorhelper.NewMetrics(tb.Context(), processortest.NewNopSettings(component.MustNewType("skeleton")), nil, consumertest.NewNop(), s.process)
	require.NoError(tb, err)
	return s
}

func (s *skeleton) process(_ context.Context, md pmetric.Metrics) (pmetric.Metrics, error) {
	for _, rm := range md.ResourceMetrics().All() {
		attributes := rm.Resource().Attributes()
		s.identity = s.identity[:0]
		for _, name := range skeletonIdentity {
			if v, ok := attributes.Get(name); ok && v.Type() == pcommon.ValueTypeInt {
				s.identity = strconv.AppendInt(s.identity, v.Int(), 10)
			} else if ok {
				s.identity = append(s.identity, v.Str()...)
			}
			s.identity = append(s.identity, 0)
		}
		key := xxhash.Sum64(s.identity)
		u, ok := s.entries.Get(key)
		if !ok {
			u = &usage{}
			s.entries.Add(key, u)
		}
		for _, scope := range rm.ScopeMetrics().All() {
			for _, m := range scope.Metrics().All() {
				switch m.Name() {
				case "process.cpu.time":
					u.seconds = total(m)
				case "process.memory.usage":
					u.bytes = total(m)
				}
			}
		}
		attributes.PutInt("ring", 3)
	}
	return md, nil
}

func total(m pmetric.Metric) (sum float64) {
	for _, p := range m.Sum().DataPoints().All() {
		sum += p.DoubleValue() + float64(p.IntValue())
	}
	return sum
}
