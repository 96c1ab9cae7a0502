// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// queue is all that one exporter holds when its backend is down.
type queue struct {
	instance
	bytes int64
}

// measureQueues lists those that take memory, largest first, and their sum.
func (c collector) measureQueues() (queues []queue, total int64) {
	for _, in := range c.exporters() {
		if bytes := c.FullQueue(in.ID); bytes > 0 && in.Component().HasBackend() && !queueIsUnknown(in) {
			queues = append(queues, queue{in, bytes})
			total += bytes
		}
	}
	slices.SortStableFunc(queues, func(a, b queue) int { return cmp.Compare(b.bytes, a.bytes) })
	return queues, total
}

func queueIsUnknown(in instance) bool {
	sending := in.Get("sending_queue")
	return sending.Get("enabled").Unknown || sending.Get("sizer").Unknown || sending.Get("wait_for_result").Unknown ||
		in.Get("remote_write_queue", "enabled").Unknown
}

func (c collector) queuesOutgrowLimit() bool {
	return c.Limit.Bytes > 0 && c.queued > c.Limit.Bytes
}

func largeQueues(c collector) []Finding {
	if !c.queuesOutgrowLimit() {
		return nil
	}
	outcome := "the collector is killed, and loses it all"
	if len(c.limiters())+len(c.instances(admissionPackage)) > 0 {
		outcome = "the collector refuses the data of every pipeline, if it is not killed first"
	}
	var findings []Finding
	// The largest are named until the others leave room for them, once they are bounded.
	rest := c.queued
	for _, q := range c.queues {
		if rest <= c.Limit.Bytes/2 {
			break
		}
		rest -= q.bytes
		size := sizeKey(q.instance)
		reason := fmt.Sprintf("With a `%s` of %d", size.Key, size.Int())
		if size.Default {
			reason = fmt.Sprintf("With the default `%s` of %d", size.Key, size.Int())
		}
		reason += ", it can hold about " + text.Bytes(q.bytes)
		if size.Key == "queue_size" && cmp.Or(q.Get("sending_queue", "sizer").Text, "requests") == "requests" {
			reason += " in full batches"
		}
		if q.bytes <= c.Limit.Bytes {
			reason += ", and all exporters together " + text.Bytes(c.queued)
		}
		findings = append(findings, Finding{
			Line:     size.Line,
			Instance: q.ID,
			Reason:   fmt.Sprintf("%s. The limit is %s, so in a long outage %s.", reason, text.Bytes(c.Limit.Bytes), outcome),
			fault:    finding.Finding{Kind: finding.Queue, Component: q.Component(), Instance: q.ID},
		})
	}
	return findings
}

// sizeKey is the key that bounds the exporter's memory.
func sizeKey(in instance) effective.Value {
	switch {
	case in.Component() != suspect.RemoteWrite:
		return in.Get("sending_queue", "queue_size")
	case in.Get("wal").IsOn() && in.Get("wal", "buffer_size").IsSet():
		return in.Get("wal", "buffer_size")
	}
	return in.Get("remote_write_queue", "queue_size")
}

func longRetries(c collector) []Finding {
	var findings []Finding
	for _, in := range c.exporters() {
		retry := in.Get("retry_on_failure")
		key := retry.Get("max_elapsed_time")
		longest, known := key.Duration()
		if !known || longest > 0 && longest < time.Hour || !retry.IsOn() || retry.Get("enabled").Unknown || queueIsUnknown(in) {
			continue
		}
		// Long retries are the way to lose nothing, where the backlog is on disk or is known to fit.
		sending := in.Get("sending_queue")
		isBounded := sending.IsOn() && (sending.Get("storage").Text != "" || sending.Get("sizer").Text == "bytes")
		fits := c.FullQueue(in.ID) > 0 && c.queued <= c.Limit.Bytes
		if isBounded || fits || len(in.Get("wal").Children) > 0 {
			continue
		}
		how := "without end"
		if longest > 0 {
			how = "for " + text.Duration(longest)
		}
		findings = append(findings, Finding{
			Line:     key.Line,
			Instance: in.ID,
			Reason:   "It retries a request " + how + ", and nothing bounds in bytes what waits in memory meanwhile. An outage, or one request that always fails, holds up all that follows.",
			Fix:      defaultRetries(in),
		})
	}
	return findings
}

func defaultRetries(in instance) Fix {
	settings := map[string]string{"max_elapsed_time": "5m"}
	// The Collector refuses a wait that is longer than all retries together.
	for key, byDefault := range map[string]string{"initial_interval": "5s", "max_interval": "30s"} {
		wait, _ := in.Get("retry_on_failure", key).Duration()
		if wait > 5*time.Minute {
			settings[key] = byDefault
		}
	}
	backlog := "the `sending_queue` a `storage` or `sizer: bytes`"
	if in.Component() == suspect.RemoteWrite {
		backlog = "the exporter a `wal`"
	}
	return Fix{
		Text:   "Go back to the default. To outlast long outages, keep the retries and give " + backlog + ".",
		Drops:  "A request that still fails after five minutes is dropped.",
		Config: snippet(settings, "exporters", in.ID, "retry_on_failure"),
	}
}
