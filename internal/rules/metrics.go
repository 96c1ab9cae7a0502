// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

var metricsShape = shape[pmetric.Metrics]{signal: Metrics, newBatch: pmetric.NewMetrics, stack: stackMetrics}

func stackMetrics(w *walk, output func(int) pmetric.Metrics) func(pmetric.Metrics) {
	metrics := newMetricTier(w)
	scopes := containerOf[pmetric.ScopeMetricsSlice](metrics.tier, pmetric.ScopeMetrics.Metrics, copyScope)
	resources := containerOf[pmetric.ResourceMetricsSlice](scopes, pmetric.ResourceMetrics.ScopeMetrics, copyResource)
	var (
		all         pmetric.ResourceMetricsSlice
		next, ahead int
	)
	run := batchOf(resources, pmetric.Metrics.ResourceMetrics, output, func(r pmetric.ResourceMetrics) {
		if next == ahead { // RemoveIf has not yet moved those from r on
			ahead, w.touch = readResourcesAhead(all, next)
		}
		next++
		w.resourceMetrics = r
		above, at := w.openResource(r.Resource(), r.SchemaUrl())
		for _, s := range r.ScopeMetrics().All() {
			w.scopeMetrics = s
			f, at := w.openScope(s.Scope(), s.SchemaUrl(), above)
			metrics.decide(s.Metrics(), f)
			metrics.conclude(at, s.Metrics())
		}
		scopes.conclude(at, r.ScopeMetrics())
	})
	return func(batch pmetric.Metrics) {
		all, next, ahead = batch.ResourceMetrics(), 0, 0
		run(batch)
		all = pmetric.ResourceMetricsSlice{}
	}
}

// A metricTier is the one container that has a choice of tiers below it.
type metricTier struct {
	*tier[pmetric.Metric, pmetric.MetricSlice]
	numbers      *tier[pmetric.NumberDataPoint, pmetric.NumberDataPointSlice]
	histograms   *tier[pmetric.HistogramDataPoint, pmetric.HistogramDataPointSlice]
	exponentials *tier[pmetric.ExponentialHistogramDataPoint, pmetric.ExponentialHistogramDataPointSlice]
	summaries    *tier[pmetric.SummaryDataPoint, pmetric.SummaryDataPointSlice]
}

func newMetricTier(w *walk) *metricTier {
	t := &metricTier{
		tier:         newTier[pmetric.Metric, pmetric.MetricSlice](w),
		numbers:      newTier[pmetric.NumberDataPoint, pmetric.NumberDataPointSlice](w),
		histograms:   newTier[pmetric.HistogramDataPoint, pmetric.HistogramDataPointSlice](w),
		exponentials: newTier[pmetric.ExponentialHistogramDataPoint, pmetric.ExponentialHistogramDataPointSlice](w),
		summaries:    newTier[pmetric.SummaryDataPoint, pmetric.SummaryDataPointSlice](w),
	}
	t.copyHeader = copyMetric
	t.applyChildren = func(m pmetric.Metric) bool {
		switch m.Type() {
		case pmetric.MetricTypeHistogram:
			return t.histograms.apply(m.Histogram().DataPoints())
		case pmetric.MetricTypeExponentialHistogram:
			return t.exponentials.apply(m.ExponentialHistogram().DataPoints())
		case pmetric.MetricTypeSummary:
			return t.summaries.apply(m.Summary().DataPoints())
		}
		points, _ := numberPoints(m)
		return t.numbers.apply(points)
	}
	t.numbers.into = func(output int) pmetric.NumberDataPointSlice {
		points, _ := numberPoints(t.shell(output))
		return points
	}
	t.histograms.into = func(output int) pmetric.HistogramDataPointSlice { return t.shell(output).Histogram().DataPoints() }
	t.exponentials.into = func(output int) pmetric.ExponentialHistogramDataPointSlice {
		return t.shell(output).ExponentialHistogram().DataPoints()
	}
	t.summaries.into = func(output int) pmetric.SummaryDataPointSlice { return t.shell(output).Summary().DataPoints() }
	return t
}

func (t *metricTier) decide(metrics pmetric.MetricSlice, above *frame) {
	w := t.walk
	for i := range metrics.Len() {
		m := metrics.At(i)
		w.metric = m
		points, ok := numberPoints(m)
		switch f := w.enter(recordLevel, above); {
		case !ok:
			t.decideDistribution(m, f)
		case points.Len() == 0:
			w.plan = append(w.plan, dropped)
		case !w.takeAll(f, points.Len()):
			at := w.reserve()
			w.shape = numberPoint
			for _, w.number = range points.All() {
				w.takeOne(detailLevel, w.number.Attributes(), f)
			}
			t.numbers.conclude(at, points)
		}
	}
}

func (t *metricTier) decideDistribution(m pmetric.Metric, f *frame) {
	switch w := t.walk; m.Type() {
	case pmetric.MetricTypeHistogram:
		decidePoints(t.histograms, m.Histogram().DataPoints(), histogramPoint, &w.histogram, f)
	case pmetric.MetricTypeExponentialHistogram:
		decidePoints(t.exponentials, m.ExponentialHistogram().DataPoints(), exponentialPoint, &w.exponential, f)
	case pmetric.MetricTypeSummary:
		decidePoints(t.summaries, m.Summary().DataPoints(), summaryPoint, &w.summary, f)
	default:
		w.plan = append(w.plan, dropped)
	}
}

func decidePoints[P interface {
	element[P]
	Attributes() pcommon.Map
}, L list[P]](t *tier[P, L], points L, shape pointShape, slot *P, f *frame) {
	w, n := t.walk, points.Len()
	at := w.reserve()
	if w.shape = shape; !w.takeAll(f, n) {
		for i := range n {
			*slot = points.At(i)
			w.takeOne(detailLevel, (*slot).Attributes(), f)
		}
	}
	t.conclude(at, points)
}

// numberPoints tests for the zero values, which is quicker than the jump table in Metric.Type.
func numberPoints(m pmetric.Metric) (points pmetric.NumberDataPointSlice, ok bool) {
	if sum := m.Sum(); sum != (pmetric.Sum{}) {
		return sum.DataPoints(), true
	}
	if gauge := m.Gauge(); gauge != (pmetric.Gauge{}) {
		return gauge.DataPoints(), true
	}
	return points, false
}

func copyMetric(from, to pmetric.Metric) {
	to.SetName(from.Name())
	to.SetDescription(from.Description())
	to.SetUnit(from.Unit())
	from.Metadata().CopyTo(to.Metadata())
	switch from.Type() {
	case pmetric.MetricTypeGauge:
		to.SetEmptyGauge()
	case pmetric.MetricTypeSum:
		to.SetEmptySum().SetAggregationTemporality(from.Sum().AggregationTemporality())
		to.Sum().SetIsMonotonic(from.Sum().IsMonotonic())
	case pmetric.MetricTypeHistogram:
		to.SetEmptyHistogram().SetAggregationTemporality(from.Histogram().AggregationTemporality())
	case pmetric.MetricTypeExponentialHistogram:
		to.SetEmptyExponentialHistogram().SetAggregationTemporality(from.ExponentialHistogram().AggregationTemporality())
	case pmetric.MetricTypeSummary:
		to.SetEmptySummary()
	}
}
