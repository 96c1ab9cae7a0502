// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/finding"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

const (
	// expansion is how many times its encoded size telemetry takes in memory.
	expansion = 4
	// largeRequest is gRPC's default bound on a message. A queue in bytes refuses a request that is larger than itself.
	largeRequest = 4 * mib
	// usualRequest is the memory of a decoded batch of usualItems data points.
	usualRequest = 2 * mib
	usualItems   = 8192
	// walEntry is the memory for each unit of a WAL's buffer_size. That key counts both the segments
	// of 20 MiB that are cached, and the requests of up to 3 MB that are decoded for one export.
	walEntry = 20*mib + expansion*3_000_000

	fullQueue = "While the queue is full, new data for this exporter is refused. Clients are told to retry, " +
		"which repeats that data to the pipeline's other exporters. Behind a batch processor it is dropped."
	blockingQueue = "With block_on_overflow, requests wait while the queue is full, and hold their memory meanwhile: " +
		"turn that off, or put admission before the receivers."
	noQueue = ". The exporter has no queue, so each request stays in memory for as long as it is retried. " +
		"Give it a small one, or put admission before the receivers."
)

// typeOf returns the type in an id, in a form that a type shares with its former name.
func typeOf(id string) string {
	name, _, _ := strings.Cut(id, "/")
	return strings.ReplaceAll(name, "_", "")
}

// queueOf names the rule for an exporter's queue. The candidates of one finding may be of different types.
func queueOf(exporter suspect.Component, id string) string {
	if id != "" {
		exporter = suspect.Instance{Kind: suspect.Exporter, ID: id}.Component()
	}
	if _, hasOwnRule := componentRules[exporter.Name]; hasOwnRule {
		return exporter.Name
	}
	return suspect.ExporterQueue.Name
}

// repair is the first step for any queue, as a bound only decides what is lost.
func (t target) repair() string {
	switch {
	case t.foreseen:
		return "Plan for an outage of the backend"
	case t.Backend == finding.Slow:
		return "Find out why the backend is slow"
	case t.Backend == finding.Failing && t.id == "":
		return "Repair the backend that the collector's log names"
	case t.Backend == finding.Failing:
		return "Repair the backend"
	}
	return "Check the backend"
}

func sendingQueue(t target) Advice {
	switch {
	case t.has("sending_queue::storage"):
		return Advice{
			Text:     t.repair() + ". The queue is on disk, so only the requests that are being sent take memory: lower `num_consumers`.",
			Drops:    "Nothing is dropped until the queue is full, but a backlog drains more slowly.",
			settings: []setting{t.set("sending_queue::num_consumers", t.lower("sending_queue::num_consumers", 5))},
		}
	case t.hasConfig() && t.id != "" && !t.has("sending_queue"):
		return Advice{Text: t.repair() + noQueue}
	}
	return queueInBytes(t)
}

func queueInBytes(t target) Advice {
	least := int64(largeRequest)
	sizer := t.value("sending_queue::sizer")
	// The stored value is not repeated, as the Collector would expand a reference in it.
	batchSizer := "items"
	if cmp.Or(t.value("sending_queue::batch::sizer"), sizer) == "bytes" {
		batchSizer = "bytes"
		// The Collector refuses a queue that cannot hold one batch.
		least = max(least, t.number("sending_queue::batch::min_size"))
	}
	queues := t.signals()
	fits := roundDown(t.budget / queues / expansion)
	if sizer == "bytes" {
		if present := t.number("sending_queue::queue_size"); present > 0 && present <= least {
			return Advice{Text: t.repair() + ". " + tooSmall(present)}
		}
		fits = t.lower("sending_queue::queue_size", fits)
	}
	size := max(fits, least)
	a := Advice{
		Text: fmt.Sprintf("%s, and bound the `sending_queue` in bytes with `sizer` and `queue_size`. When full, it then takes about %s.%s",
			t.repair(), text.Bytes(size*queues*expansion), t.sized()),
		Drops:    fullQueue,
		settings: []setting{t.setText("sending_queue::sizer", "bytes"), t.set("sending_queue::queue_size", size)},
	}
	if size > fits {
		a.Text += " " + tooSmall(size)
	}
	if t.value("sending_queue::block_on_overflow") == "true" {
		a.Drops = blockingQueue
	}
	a.Drops += " A request of over " + text.Bytes(size) + " never fits."
	if t.has("sending_queue::batch") && sizer != "bytes" {
		// A batch that names no sizer takes the queue's, and would count bytes where it counted items.
		a.settings = append(a.settings, t.setText("sending_queue::batch::sizer", batchSizer))
	}
	return a
}

// tooSmall is the sentence on a queue that would have to be smaller than it can be.
func tooSmall(size int64) string {
	return "A queue below " + text.Bytes(size) + " might not hold one request or batch, so if the memory runs out with that size, raise the limit."
}

// signals counts the exporter's queues, of which it has one for each signal.
func (t target) signals() int64 {
	signals := map[string]bool{}
	for _, p := range t.Config.Pipelines() {
		if slices.Contains(p.Exporters, t.id) {
			signals[typeOf(p.ID)] = true
		}
	}
	return int64(cmp.Or(len(signals), 3))
}

// remoteWrite is for an exporter that refuses sending_queue, and whose own queue can only count requests.
func remoteWrite(t target) Advice {
	inWAL := slices.ContainsFunc(t.Functions, func(name string) bool { return strings.Contains(name, "prweWAL") })
	if !t.has("wal") && !inWAL {
		if t.value("remote_write_queue::enabled") == "false" {
			return Advice{Text: t.repair() + noQueue}
		}
		return Advice{
			Text:     t.repair() + ", and lower `queue_size` under `remote_write_queue`, which counts requests." + t.sized(),
			Drops:    fullQueue,
			settings: []setting{t.remoteWriteQueue(t.budget)},
		}
	}
	return Advice{
		Text: t.repair() + ", and lower `buffer_size` under `wal`: the write-ahead log keeps that many requests, and that many segments of 20 MiB, in memory. " +
			"`queue_size` bounds only the requests that wait to be written to it." + t.sized() +
			" If a kill cut a write short and the start fails with \"log corrupt\", delete the newest file in the log's folder, which loses up to 20 MiB.",
		Drops: "Nothing that reached the log is dropped, but a backlog drains more slowly, and grows on disk while the backend is down. " +
			"If the disk cannot keep up, the queue fills and new data is refused.",
		settings: []setting{t.set("wal::buffer_size", t.lower("wal::buffer_size", t.budget/walEntry)), t.remoteWriteQueue(t.budget / 4)},
	}
}

// remoteWriteQueue sizes the queue by the requests that it held, if they were counted.
func (t target) remoteWriteQueue(budget int64) setting {
	request := int64(usualRequest)
	if t.Kind == finding.Queue && t.Count > 0 && t.Bytes >= t.Count {
		request = t.Bytes / t.Count
	}
	const key = "remote_write_queue::queue_size"
	return t.set(key, t.lower(key, budget/request))
}
