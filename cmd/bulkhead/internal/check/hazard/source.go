// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package hazard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/bulkhead-otel/bulkhead/cmd/bulkhead/internal/check/effective"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/suspect"
)

// boundedReceivers send a capped amount at a time.
var boundedReceivers = []string{"cappedprocessreceiver", "nopreceiver", "selfprofilerreceiver"}

// unboundedSources lists the pipeline's receivers that nothing but a memory_limiter processor would hold back.
// A connector is not among them, as its data has passed another pipeline.
func (c collector) unboundedSources(p pipeline) []string {
	var ids []string
	for _, id := range p.receivers.Children {
		receiver := c.root.Get("receivers", id.Text)
		if receiver.IsSet() && !slices.Contains(boundedReceivers, packageOf(suspect.Receiver, id.Text)) && !c.isGuarded(receiver) {
			ids = append(ids, id.Text)
		}
	}
	return ids
}

// isGuarded reports whether each server of a receiver has an extension before it that refuses requests when memory is short.
func (c collector) isGuarded(receiver effective.Value) bool {
	return !slices.ContainsFunc(servers(receiver), func(server effective.Value) bool {
		return !c.hasMiddleware(server, admissionPackage) && !c.hasMiddleware(server, "memorylimiterextension")
	})
}

// These are receivers' types without their underscores, which the former names lack.
var (
	// serverTypes take HTTP or gRPC requests.
	serverTypes = []string{
		"otlp", "otelarrow", "jaeger", "zipkin", "opencensus", "skywalking", "datadog", "signalfx", "sapm", "splunkhec",
		"loki", "influxdb", "prometheusremotewrite", "awsfirehose", "webhookevent", "faro",
	}
	// streamTypes take what others write, or watch a whole cluster.
	streamTypes = []string{
		"statsd", "carbon", "syslog", "tcplog", "udplog", "fluentforward", "awsxray", "kafka", "pulsar", "googlecloudpubsub", "azureeventhub",
		"filelog", "journald", "windowseventlog", "k8scluster", "k8sevents", "k8sobjects", "receivercreator",
	}
)

func receiverType(id string) string {
	return strings.TrimSuffix(packageOf(suspect.Receiver, id), string(suspect.Receiver))
}

func (c collector) hasServer() bool {
	return slices.ContainsFunc(c.inUse, func(in instance) bool {
		return in.Kind == suspect.Receiver && slices.Contains(serverTypes, receiverType(in.ID))
	})
}

// canSurge reports whether others are known to decide how much a receiver sends.
func (c collector) canSurge(id string) bool {
	settings := c.root.Get("receivers", id)
	switch name := receiverType(id); name {
	case "hostmetrics":
		return scrapesEveryProcess(settings)
	case "prometheus":
		return settings.Get("target_allocator").IsSet() || slices.ContainsFunc(settings.Get("config", "scrape_configs").Children, c.scrapesOthers)
	default:
		return slices.Contains(serverTypes, name) || slices.Contains(streamTypes, name)
	}
}

// scrapesOthers reports whether a Prometheus job has any target but the port of the collector's own metrics.
func (c collector) scrapesOthers(job effective.Value) bool {
	own := c.root.Get("service", "telemetry", "metrics", "readers", "0", "pull", "exporter", "prometheus", "port")
	isOther := func(target effective.Value) bool {
		return !strings.HasSuffix(target.Text, ":"+cmp.Or(own.Text, "8888"))
	}
	return slices.ContainsFunc(job.Children, func(key effective.Value) bool { return strings.HasSuffix(key.Key, "_sd_configs") }) ||
		slices.ContainsFunc(job.Get("static_configs").Children, func(group effective.Value) bool {
			return slices.ContainsFunc(group.Get("targets").Children, isOther)
		})
}
