// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import "go.opentelemetry.io/collector/pdata/pmetric"

var metricsShape = shape[pmetric.Metrics]{signal: Metrics, newBatch: pmetric.NewMetrics, stack: stackMetrics}

func stackMetrics(w *walk, output func(int) pmetric.Metrics) func(pmetric.Metrics) {
	scopes := containerOf[pmetric.ScopeMetricsSlice](metricTier(w), pmetric.ScopeMetrics.Metrics, &w.scopeMetrics,
		func(s pmetric.ScopeMetrics) { w.enterScope(s.Scope(), s.SchemaUrl()) }, copyScope)
	resources := containerOf[pmetric.ResourceMetricsSlice](scopes, pmetric.ResourceMetrics.ScopeMetrics, &w.resourceMetrics,
		func(r pmetric.ResourceMetrics) { w.enterResource(r.Resource(), r.SchemaUrl()) }, copyResource)
	return batchOf(resources, pmetric.Metrics.ResourceMetrics, output)
}

// metricTier is the one container that has a choice of tiers below it.
func metricTier(w *walk) *tier[pmetric.Metric, pmetric.MetricSlice] {
	numbers := newTier[pmetric.NumberDataPoint, pmetric.NumberDataPointSlice](w, detailLevel, &w.number)
	histograms := newTier[pmetric.HistogramDataPoint, pmetric.HistogramDataPointSlice](w, detailLevel, &w.histogram)
	exponentials := newTier[pmetric.ExponentialHistogramDataPoint, pmetric.ExponentialHistogramDataPointSlice](w, detailLevel, &w.exponential)
	summaries := newTier[pmetric.SummaryDataPoint, pmetric.SummaryDataPointSlice](w, detailLevel, &w.summary)

	t := newTier[pmetric.Metric, pmetric.MetricSlice](w, recordLevel, &w.metric)
	t.copyHeader = copyMetric
	t.decideChildren = func(m pmetric.Metric, f *frame) fate {
		var points pmetric.NumberDataPointSlice
		switch m.Type() {
		case pmetric.MetricTypeGauge:
			points = m.Gauge().DataPoints()
		case pmetric.MetricTypeSum:
			points = m.Sum().DataPoints()
		case pmetric.MetricTypeHistogram:
			w.shape = histogramPoint
			return histograms.decide(m.Histogram().DataPoints(), f)
		case pmetric.MetricTypeExponentialHistogram:
			w.shape = exponentialPoint
			return exponentials.decide(m.ExponentialHistogram().DataPoints(), f)
		case pmetric.MetricTypeSummary:
			w.shape = summaryPoint
			return summaries.decide(m.Summary().DataPoints(), f)
		default:
			return dropped
		}
		if n := points.Len(); n > 0 && f.settled() && !w.thorough { // most metrics end here, without a call
			return w.take(f, n)
		}
		w.shape = numberPoint
		return numbers.decide(points, f)
	}
	t.applyChildren = func(m pmetric.Metric) bool {
		switch m.Type() {
		case pmetric.MetricTypeHistogram:
			return histograms.apply(m.Histogram().DataPoints())
		case pmetric.MetricTypeExponentialHistogram:
			return exponentials.apply(m.ExponentialHistogram().DataPoints())
		case pmetric.MetricTypeSummary:
			return summaries.apply(m.Summary().DataPoints())
		}
		return numbers.apply(numberPoints(m))
	}
	numbers.into = func(output int) pmetric.NumberDataPointSlice { return numberPoints(t.shell(output)) }
	histograms.into = func(output int) pmetric.HistogramDataPointSlice { return t.shell(output).Histogram().DataPoints() }
	exponentials.into = func(output int) pmetric.ExponentialHistogramDataPointSlice {
		return t.shell(output).ExponentialHistogram().DataPoints()
	}
	summaries.into = func(output int) pmetric.SummaryDataPointSlice { return t.shell(output).Summary().DataPoints() }
	return t
}

func numberPoints(m pmetric.Metric) pmetric.NumberDataPointSlice {
	if m.Type() == pmetric.MetricTypeGauge {
		return m.Gauge().DataPoints()
	}
	return m.Sum().DataPoints()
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
