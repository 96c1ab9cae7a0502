// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package advice

import (
	"fmt"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	// spanSeries is the memory of one series of span_metrics, with the copy that a flush makes.
	spanSeries = 4 * kib
	// busyResources is how many resources are taken to reach the cap of span_metrics, which is for each one.
	busyResources = 10
	// deltaStream is the memory of one stream of delta_to_cumulative.
	deltaStream = 1 * kib
	// batchItem is the memory of a large span or log record.
	batchItem = 4 * kib

	// memory_limiter is advised these percentages of the limit.
	limiterPercent = 80
	spikePercent   = 15
)

func spanMetrics(t target) Advice {
	series := t.lower("aggregation_cardinality_limit", t.budget/spanSeries/busyResources)
	idle := min(t.duration("series_expiration", time.Hour), 15*time.Minute)
	a := Advice{
		Text: "span_metrics keeps a series for every span name and dimension value: cap them with `aggregation_cardinality_limit`, " +
			"and let idle ones go with `series_expiration` and `metrics_expiration`." + t.sized() +
			fmt.Sprintf(" The cap is for each resource, and leaves room for %d of them to reach it.", busyResources),
		Drops: fmt.Sprintf("Past %d series, a resource's new ones are summed into one with the attribute otel.metric.overflow. A series that is idle for %s starts again from zero.",
			series, text.Duration(idle)),
		settings: []setting{
			t.set("aggregation_cardinality_limit", series),
			t.setDuration("series_expiration", idle),
			t.setDuration("metrics_expiration", min(t.duration("metrics_expiration", time.Hour), 15*time.Minute)),
		},
	}
	if len(t.Keys) > 0 {
		a.Text += " To keep all series exact, undo the reload's change instead."
	}
	return a
}

func pullExporter(t target) Advice {
	// The exporter looks for expired series once in each metric_expiration, so one may stay for twice that.
	kept := 2 * t.duration("metric_expiration", 5*time.Minute)
	expiration := wholeSeconds(min(t.timeToFill(kept)/2, 2*time.Minute))
	a := Advice{
		Text: "The prometheus exporter keeps every series until `metric_expiration`: shorten it, and drop attributes with ever-new values before the exporter." + t.sized(),
		Drops: fmt.Sprintf("A series that gets no point for %s disappears, so a scrape misses those that are sent less often.",
			text.Duration(expiration)),
		settings: []setting{t.setDuration("metric_expiration", expiration)},
	}
	if expiration < time.Minute {
		a.Drops += " That is less than the minute between an SDK's exports, so it only keeps the collector alive until the attribute is dropped."
	}
	return a
}

// scraper gives only an example, as the jobs are a list that a second config would replace.
func scraper(t target) Advice {
	job := mapping(entry{"job_name", scalar("<each of your jobs>")}, entry{"sample_limit", scalar("50000")})
	return Advice{
		Text:     "The prometheus receiver caches every series that it scrapes: drop some by relabelling, and give each job a `sample_limit`.",
		Drops:    "A scrape with more samples than that fails as a whole.",
		Example:  true,
		settings: []setting{t.setNode("config::scrape_configs", sequence(job))},
	}
}

func deltaToCumulative(t target) Advice {
	streams := t.lower("max_streams", t.budget/deltaStream)
	stale := min(t.duration("max_stale", 5*time.Minute), 2*time.Minute)
	return Advice{
		Text:     "delta_to_cumulative keeps a total for every stream: cap them with `max_streams`, and shorten `max_stale`." + t.sized(),
		Drops:    fmt.Sprintf("Past %d streams, the points of new ones are dropped. A stream that is idle for %s starts again from zero.", streams, text.Duration(stale)),
		settings: []setting{t.set("max_streams", streams), t.setDuration("max_stale", stale)},
	}
}

func ownTelemetry(target) Advice {
	return Advice{
		Text:     "The collector's own metrics keep a series for every attribute value that they have seen: lower their `level`.",
		Drops:    "The collector's own metrics of the levels normal and detailed go, such as those of its HTTP and gRPC servers.",
		settings: []setting{{[]string{"service", "telemetry", "metrics", "level"}, scalar("basic")}},
	}
}

func batch(t target) Advice {
	a := Advice{
		Text:  "batch holds data until a batch is full or its time is up: lower `send_batch_size` and `timeout`." + t.sized(),
		Drops: "Nothing is dropped, but the exporters send more requests, and smaller ones.",
		settings: []setting{
			t.set("send_batch_size", t.lower("send_batch_size", min(t.budget/batchItem/4, 8192))),
			t.setDuration("timeout", min(t.duration("timeout", time.Hour), 200*time.Millisecond)),
		},
	}
	if t.has("metadata_keys") {
		batches := t.lower("metadata_cardinality_limit", 100)
		a.Text += " It has a batch for each combination of client metadata, which `metadata_cardinality_limit` caps."
		a.Drops = fmt.Sprintf("The exporters send more requests, and smaller ones. Past %d combinations of metadata, the data of new ones is refused.", batches)
		a.settings = append(a.settings, t.set("metadata_cardinality_limit", batches))
	}
	return a
}

func tailSampling(t target) Advice {
	wait := wholeSeconds(t.timeToFill(t.duration("decision_wait", 30*time.Second)))
	traces := t.lower("num_traces", 25000)
	largest := t.lower("maximum_trace_size_bytes", 5_000_000)
	return Advice{
		Text: "tail_sampling holds whole traces until it decides: lower `decision_wait` and `num_traces`, and set `maximum_trace_size_bytes`." + t.sized(),
		Drops: fmt.Sprintf("A trace is judged by the spans of its first %s. With over %d traces waiting the oldest is dropped, and so is any trace over %s.",
			text.Duration(wait), traces, text.Bytes(largest)),
		settings: []setting{t.setDuration("decision_wait", wait), t.set("num_traces", traces), t.set("maximum_trace_size_bytes", largest)},
	}
}

func limiter(t target) Advice {
	const fault = "memory_limiter refuses data while much of the memory is unused: "
	const drops = "It then refuses data only above 65% of the limit."
	if t.limitNeedsStating() {
		limitMiB := t.limitBytes() / mib
		return Advice{
			Text:     fault + "raise `limit_mib` and `spike_limit_mib`." + t.sized(),
			Drops:    drops,
			settings: []setting{t.set("limit_mib", limitMiB*limiterPercent/100), t.set("spike_limit_mib", limitMiB*spikePercent/100)},
		}
	}
	return Advice{
		Text:  fault + "size it from the container's limit with `limit_percentage` and `spike_limit_percentage`. They count only if `limit_mib` is 0.",
		Drops: drops,
		settings: []setting{
			t.set("limit_mib", 0), t.set("spike_limit_mib", 0),
			t.set("limit_percentage", limiterPercent), t.set("spike_limit_percentage", spikePercent),
		},
	}
}
