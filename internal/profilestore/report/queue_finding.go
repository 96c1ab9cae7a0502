// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// splitQueues sets apart the queues that are behind, but are shorter than one whose backend fails.
func splitQueues(queues []queue) (holders, others []queue) {
	for _, q := range queues {
		outdone := slices.ContainsFunc(queues, func(other queue) bool {
			return other.backend == finding.Failing && other.signal == q.signal && other.unit == q.unit && other.size >= q.size
		})
		if outdone && q.backend != finding.Failing {
			others = append(others, q)
		} else {
			holders = append(holders, q)
		}
	}
	return holders, others
}

// explainOtherQueues gives each a finding of its own, since it would fill the memory once the longest is bounded.
// The queues of a pipeline share their telemetry, so a shorter one holds a part of what the longest does.
func (a *analysis) explainOtherQueues(others []queue, longest queue, held int64) {
	for _, q := range others {
		f, where := a.queueFinding([]queue{q})
		f.Bytes = int64(float64(held) * min(float64(q.size)/float64(max(longest.size, 1)), 1))
		a.addFinding(f, "Some of the telemetry was also %s.", where)
	}
}

// queueFinding takes the queues that are behind, and also returns a phrase that names them.
func (a *analysis) queueFinding(queues []queue) (f finding.Finding, where string) {
	first := queues[0]
	f = finding.Finding{Kind: finding.Queue, Component: first.exporter, Backend: first.backend}
	var exporters []suspect.Instance
	for _, q := range queues {
		a.describeQueue(q)
		if q.id != "" {
			exporters = addOnce(exporters, suspect.Instance{Kind: suspect.Exporter, ID: q.id})
		}
		if q.exporter != f.Component {
			f.Component = suspect.ExporterQueue
		}
		if q.backend != f.Backend {
			f.Backend = ""
		}
	}
	if first.id == "" {
		// The goroutines have no labels, so the config alone gives the ids.
		exporters = slices.DeleteFunc(a.graph.Instances(""), func(i suspect.Instance) bool {
			return !a.queuesInMemory(i) || f.Component != suspect.ExporterQueue && i.Component() != f.Component
		})
	}
	f.Instance, f.Candidates = named(exporters)
	if first.id != "" && len(exporters) > 1 && f.Backend == finding.Slow {
		f.Backend = ""
		a.addUnknown("%s fell behind together. They may share a slow backend or network, or the collector may lack the CPU to send all that it gets.", andList(f.Candidates))
	}

	who := describe(f.Component, f.Instance, f.Candidates)
	switch {
	case f.Instance != "":
		f.Component = exporters[0].Component()
		who = describe(f.Component, f.Instance, nil)
	case f.Component == suspect.ExporterQueue && len(f.Candidates) > 0:
		who = "an exporter (" + orList(f.Candidates) + ")"
	case f.Component == suspect.ExporterQueue:
		a.addUnknown("The profiles do not say which exporter was failing. The collector's log does, and so does %s.", QueueSizeMetric)
		who = "an exporter"
	}
	where = "in the queue of " + who
	if f.Backend != "" {
		if who != "an exporter" {
			where += ","
		}
		where += " whose backend was " + string(f.Backend)
	}
	if f.Instance == "" || first.size == 0 {
		return f, "most likely " + where
	}
	f.Count = first.size
	f.Since = first.since
	return f, fmt.Sprintf("%s. The queue held %s, and had been filling since %s", where, first.contents(), timestamp(first.since))
}

func (a *analysis) describeQueue(q queue) {
	who := "exporters were"
	if q.exporter != suspect.ExporterQueue {
		who = describe(q.exporter, q.id, nil) + " was"
	}
	switch at := atTime(a.goroutines.last.Time); {
	case q.waiting == 0:
	case q.backend == finding.Failing:
		a.addEvidence("%s waiting to retry %s%s.", upperFirst(who), text.Count(q.waiting, "failed request"), at)
	default:
		a.addEvidence("%s busy with %s%s.", upperFirst(who), text.Count(q.waiting, "request"), at)
	}
	if q.size > 0 {
		a.addEvidence("The queue of %s held %s%s.", q.id, q.contents(), atTime(q.read))
	}
	if dropped := a.counted(profilestore.ExporterEnqueueFailed, q.id, time.Time{}); q.id != "" && dropped > 0 {
		a.addEvidence("The queue of %s had no room for %d items.", q.id, dropped)
	}
}

// contents is a phrase such as "412 of its 1000 requests".
func (q queue) contents() string {
	if q.capacity == 0 {
		return fmt.Sprintf("%d %s", q.size, q.unit)
	}
	return fmt.Sprintf("%d of its %d %s", q.size, q.capacity, q.unit)
}
