// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package report

// Advice is what to change for one well-known cause.
type Advice struct {
	// Cause is a stable name: the component's, or one of the constants below.
	Cause string `json:"cause"`
	// Text is one line. Config keys stand in backquotes.
	Text string `json:"text"`
	// Config shows those keys in their place, with values to start from. Only a component's advice has one.
	Config string `json:"config,omitempty"`
}

const (
	causeQueue        = "exporterhelper"
	causeBatch        = "batchprocessor"
	causeTailSampling = "tailsamplingprocessor"
	causeLimiter      = "memorylimiterprocessor"
	causeGoroutines   = "goroutines"
	causeGarbage      = "garbage"
	causeOutsideHeap  = "outside_heap"
	causeNeighbours   = "outside_process"
	causeCrash        = "crash"
	causeNoGrowth     = "no_growth"
)

// KnownCauses lists all the advice that a report can give.
func KnownCauses() []Advice {
	return []Advice{
		{
			"spanmetricsconnector",
			"span_metrics keeps a series for every span name and dimension value: cap them, for each resource, with `aggregation_cardinality_limit`, and let idle ones go with `series_expiration` and `metrics_expiration`.",
			"connectors:\n  span_metrics:\n    aggregation_cardinality_limit: 10000\n    series_expiration: 15m\n    metrics_expiration: 15m",
		},
		{
			causeQueue,
			"Repair the backend that the exporter's log names, and bound its `sending_queue` in bytes with `sizer` and `queue_size`; by default it counts requests, whatever their size.",
			"exporters:\n  otlp_grpc:\n    sending_queue:\n      sizer: bytes\n      queue_size: 50000000",
		},
		{
			causeBatch,
			"batch holds data until a batch is full or its time is up, and has one for each combination of client metadata: lower `send_batch_size`, `timeout` and `metadata_cardinality_limit`.",
			"processors:\n  batch:\n    send_batch_size: 1024\n    timeout: 200ms\n    metadata_cardinality_limit: 100",
		},
		{
			causeTailSampling,
			"tail_sampling holds whole traces until it decides: lower `num_traces` or `decision_wait`, and set `maximum_trace_size_bytes`.",
			"processors:\n  tail_sampling:\n    num_traces: 20000\n    decision_wait: 10s\n    maximum_trace_size_bytes: 5000000",
		},
		{
			"prometheusexporter",
			"The prometheus exporter keeps every series until `metric_expiration`: shorten it, and drop attributes with ever-new values before the exporter.",
			"exporters:\n  prometheus:\n    metric_expiration: 2m",
		},
		{
			"prometheusremotewriteexporter",
			"prometheus_remote_write has a queue of its own: check its backend, and lower `queue_size` under `remote_write_queue`.",
			"exporters:\n  prometheus_remote_write:\n    remote_write_queue:\n      queue_size: 1000",
		},
		{
			"prometheusreceiver",
			"The prometheus receiver caches every series that it scrapes: drop some by relabelling, and give each job a `sample_limit`, above which its scrape fails.",
			"receivers:\n  prometheus:\n    config:\n      scrape_configs:\n        - job_name: example\n          sample_limit: 50000",
		},
		{
			"deltatocumulativeprocessor",
			"delta_to_cumulative keeps a total for every stream: cap them with `max_streams`, and shorten `max_stale`.",
			"processors:\n  delta_to_cumulative:\n    max_streams: 100000\n    max_stale: 2m",
		},
		{
			"telemetry",
			"The collector's own metrics keep a series for every attribute value that they have seen: lower their `level`.",
			"service:\n  telemetry:\n    metrics:\n      level: basic",
		},
		{
			causeLimiter,
			"memory_limiter refuses data while much of the memory is unused: size it from the container's limit, with `limit_percentage` and `spike_limit_percentage` in place of its limits in MiB.",
			"processors:\n  memory_limiter:\n    check_interval: 1s\n    limit_percentage: 80\n    spike_limit_percentage: 15",
		},
		{causeGoroutines, "Goroutines pile up: look for stalled connections or a blocked pipeline at that function. If there are none it is a bug in that code, so send its authors the bundle.", ""},
		{causeGarbage, "Much of the memory was garbage that Go had not yet collected or returned: set the environment variable GOMEMLIMIT to about 80% of the limit.", ""},
		{causeOutsideHeap, "Neither GOMEMLIMIT nor memory_limiter sees this memory: look for components that map files, such as a large file_storage database, or that use cgo.", ""},
		{causeNeighbours, "Look for other processes under the same limit, and for files on tmpfs or on an emptyDir with medium Memory.", ""},
		{causeCrash, "A crash is usually a bug in the code that the traceback starts in: look for a newer release of it, or send its authors the bundle.", ""},
		{causeNoGrowth, "The collector needs this much from the start: raise the limit, or give it less to hold.", ""},
	}
}

func adviceFor(cause string) (Advice, bool) {
	for _, a := range KnownCauses() {
		if a.Cause == cause {
			return a, true
		}
	}
	return Advice{}, false
}
