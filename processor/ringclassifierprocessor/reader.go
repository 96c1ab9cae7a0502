// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/policy"
)

// commandLines are the attributes that can hold secrets. In an identity, a hash stands in for them.
var commandLines = []string{"process.command", "process.command_line", "process.command_args", "process.title", "container.command_line", "container.command_args"}

// sighting adds what only the shell needs to know.
type sighting struct {
	policy.Sighting
	attributes                        pcommon.Map
	hostMissing, hasMemory, hasGrowth bool
	// points and hasDelta are known only if the reader surveys.
	points   int64
	hasDelta bool
}

// reader fills a sighting from a resource, without allocating.
type reader struct {
	host, workload, process []identityAttribute
	cpu, memory             string
	// survey means that an interval or an experiment needs to know of every metric.
	survey bool
	// notSource names the attributes that say nothing of who sent a resource.
	notSource []string
}

type identityAttribute struct {
	name   string
	secret bool
}

func newReader(cfg *Config) reader {
	attributes := func(names []string) (all []identityAttribute) {
		for _, name := range names {
			all = append(all, identityAttribute{name, slices.Contains(commandLines, name)})
		}
		return all
	}
	return reader{
		host: attributes(cfg.Identity.Host), workload: attributes(cfg.Identity.Workload), process: attributes(cfg.Identity.Process),
		cpu: cfg.Metrics.CPU, memory: cfg.Metrics.Memory,
		survey: cfg.longestInterval() > 0 || cfg.Experiment != nil,
		// A process can rewrite its command line, and a retried batch may have our own attributes.
		notSource: append([]string{cfg.Attribute, armAttribute}, commandLines...),
	}
}

// source hashes the text and int values of a resource, in any order.
func (r *reader) source(attributes pcommon.Map) (sum uint64) {
	for name, v := range attributes.All() {
		if slices.Contains(r.notSource, name) {
			continue
		}
		if v.Type() == pcommon.ValueTypeStr {
			sum += xxhash.Sum64String(v.Str())
		} else {
			sum += uint64(v.Int())
		}
	}
	return sum
}

// identify reports whether the resource is a process.
func (r *reader) identify(s *sighting, attributes pcommon.Map) bool {
	id, found := appendValues(s.Identity[:0], attributes, r.host)
	s.HostEnd, s.hostMissing = len(id), found == 0 && len(r.host) > 0
	id, _ = appendValues(id, attributes, r.workload)
	s.WorkloadEnd = len(id)
	s.Identity, found = appendValues(id, attributes, r.process)
	s.attributes = attributes
	return found == len(r.process)
}

func appendValues(id []byte, attributes pcommon.Map, wanted []identityAttribute) (_ []byte, found int) {
	for _, a := range wanted {
		if v, ok := attributes.Get(a.name); ok {
			found++
			switch kind := v.Type(); {
			case a.secret:
				id = strconv.AppendUint(append(id, '#'), xxhash.Sum64String(v.AsString()), 16)
			case kind == pcommon.ValueTypeStr:
				id = append(id, v.Str()...)
			case kind == pcommon.ValueTypeInt:
				id = strconv.AppendInt(id, v.Int(), 10)
			default:
				id = append(id, v.AsString()...)
			}
		}
		id = append(id, ringstore.LabelSeparator...)
	}
	return id, found
}

// measure reads the usage and the time of a resource.
func (r *reader) measure(s *sighting, rm pmetric.ResourceMetrics) {
	s.Time, s.Ended, s.Metrics = 0, false, s.Metrics[:0]
	s.CPU, s.Memory = [ringstore.CPUModes]policy.Reading{}, policy.Reading{}
	s.hasMemory, s.hasGrowth, s.hasDelta, s.points = false, false, false, 0
	var byState [ringstore.CPUModes]policy.Reading

	eachMetric(rm, func(m pmetric.Metric) {
		name := m.Name()
		switch name {
		case "":
		case r.cpu:
			s.readCPU(m, &byState)
		case r.memory:
			s.readMemory(m)
		case growthMetric:
			// A retry of a batch that has been here.
			s.hasGrowth = true
			return
		}
		if !r.survey {
			return
		}
		if s.points += int64(pointCount(m)); isDelta(m) {
			s.hasDelta = true
		} else {
			s.Metrics = append(s.Metrics, name)
		}
	})
	// A source that is between two conventions may send each point under both.
	for i := range s.CPU {
		if s.CPU[i].At == 0 {
			s.CPU[i] = byState[i]
		}
	}
	if s.Time == 0 {
		s.findTime(rm)
	}
}

// findTime serves a part of a scrape without usage, and the markers of an ended process.
func (s *sighting) findTime(rm pmetric.ResourceMetrics) {
	var markedAt int64
	s.Ended = true
	eachPoint(rm, func(p point) {
		if p.marker {
			markedAt = max(markedAt, usable(p.at))
		} else {
			s.Time, s.Ended = max(s.Time, usable(p.at)), false
		}
	})
	if s.Ended {
		s.Time, s.Metrics = markedAt, s.Metrics[:0]
	}
}

// usable maps a timestamp beyond the year 2116 to none, so that sums of times cannot overflow.
func usable(t pcommon.Timestamp) int64 {
	if t >= 1<<62 {
		return 0
	}
	return int64(t)
}

// numbers returns the points of a sum or a gauge.
func numbers(m pmetric.Metric) (points pmetric.NumberDataPointSlice, kind policy.Kind, ok bool) {
	switch m.Type() {
	case pmetric.MetricTypeGauge:
		return m.Gauge().DataPoints(), policy.Gauge, true
	case pmetric.MetricTypeSum:
		sum := m.Sum()
		if sum.AggregationTemporality() == pmetric.AggregationTemporalityDelta {
			kind = policy.Delta
		}
		return sum.DataPoints(), kind, true
	}
	return points, kind, false
}

func (s *sighting) readMemory(m pmetric.Metric) {
	s.hasMemory = true
	// A delta says how a level changed, but not what it is.
	if points, kind, ok := numbers(m); ok && kind != policy.Delta {
		for i := range points.Len() {
			s.add(&s.Memory, points.At(i), kind)
		}
	}
}

func (s *sighting) readCPU(m pmetric.Metric, byState *[ringstore.CPUModes]policy.Reading) {
	points, kind, ok := numbers(m)
	if !ok {
		return
	}
	var notCPU policy.Reading
	for i := range points.Len() {
		p := points.At(i)
		readings, mode := &s.CPU, ""
		if v, ok := p.Attributes().Get("cpu.mode"); ok {
			mode = v.Str()
		} else if v, ok := p.Attributes().Get("state"); ok {
			readings, mode = byState, v.Str()
		}
		switch mode {
		case "user":
			s.add(&readings[0], p, kind)
		case "system":
			s.add(&readings[1], p, kind)
		case "wait", "iowait", "idle", "steal":
			s.add(&notCPU, p, kind)
		default:
			s.add(&readings[2], p, kind)
		}
	}
}

// add sums the points of the newest timestamp.
func (s *sighting) add(r *policy.Reading, p pmetric.NumberDataPoint, kind policy.Kind) {
	at := usable(p.Timestamp())
	if at == 0 || at < r.At || p.Flags().NoRecordedValue() {
		return
	}
	s.Time = max(s.Time, at)
	var value float64
	switch p.ValueType() {
	case pmetric.NumberDataPointValueTypeDouble:
		value = p.DoubleValue()
	case pmetric.NumberDataPointValueTypeInt:
		value = float64(p.IntValue())
	default:
		return
	}
	switch {
	case math.IsNaN(value) || value < 0 || value > math.MaxFloat32:
	case at == r.At:
		r.Value += value
	default:
		*r = policy.Reading{At: at, Start: usable(p.StartTimestamp()), Value: value, Kind: kind}
	}
}
