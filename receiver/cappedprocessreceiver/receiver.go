// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/collector/scraper"
	"go.opentelemetry.io/collector/scraper/scraperhelper"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/metadata"
)

// shutdownWait is how long Shutdown waits for a scan of the host. It is also the deadline of the last markers.
const shutdownWait = 2 * time.Second

// processReceiver is the Collector's scraper controller, with a Shutdown that ends every series and does not hang on a read.
type processReceiver struct {
	receiver.Metrics
	scraper *processScraper
	next    consumer.Metrics
	obsrecv *receiverhelper.ObsReport
}

func newReceiver(cfg *Config, set receiver.Settings, next consumer.Metrics) (receiver.Metrics, error) {
	s, err := newScraper(cfg, set)
	if err != nil {
		return nil, err
	}
	obsrecv, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: set.ID, ReceiverCreateSettings: set})
	if err != nil {
		return nil, err
	}
	observed, err := consumer.NewMetrics(func(ctx context.Context, md pmetric.Metrics) error {
		// The controller passes on an empty batch when a scrape has failed. That batch has no markers, so its delivery tells us nothing.
		failedScrape := md.ResourceMetrics().Len() == 0
		if failedScrape && s.stopping.Load() {
			// A scrape that was skipped at shutdown is empty too, and must not wait for a slow pipeline.
			return nil
		}
		err := next.ConsumeMetrics(ctx, md)
		if !failedScrape {
			s.sent.noteDelivery(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	// The scraper applies the timeout itself. The controller would hand the
	// expired context to the pipeline, which would drop what a late scrape has.
	controllerConfig := cfg.ControllerConfig
	controllerConfig.Timeout = 0
	// AddMetricsScraper would make this factory, but older Collector releases have it under another name.
	create := func(context.Context, scraper.Settings, component.Config) (scraper.Metrics, error) { return s, nil }
	factory := scraper.NewFactory(metadata.Type, nil, scraper.WithMetrics(create, metadata.MetricsStability))
	controller, err := scraperhelper.NewMetricsController(&controllerConfig, set, observed, scraperhelper.AddFactoryWithConfig(factory, nil))
	if err != nil {
		return nil, err
	}
	return &processReceiver{Metrics: controller, scraper: s, next: next, obsrecv: obsrecv}, nil
}

func (r *processReceiver) Shutdown(ctx context.Context) error {
	r.scraper.stopping.Store(true)
	// The controller waits for the scrape in progress, however long it takes. We give up on that scrape only
	// while it is reading the host. Once it is in the pipeline, a retry may still deliver its data.
	timer := time.AfterFunc(shutdownWait, r.scraper.abandon)
	defer timer.Stop()
	err := r.Metrics.Shutdown(ctx)
	r.sendLastMarkers(ctx)
	return err
}

// sendLastMarkers ends every series. The next run chooses its seats afresh, and without markers Prometheus
// would count the old seats beside the new ones for five minutes. The pipelines can still take
// the markers, because the Collector stops a receiver before the components that follow it.
func (r *processReceiver) sendLastMarkers(ctx context.Context) {
	md := r.scraper.endSeries(ctx)
	points := md.DataPointCount()
	if points == 0 {
		return
	}
	// An exporter without a queue retries until this context ends.
	ctx, cancel := context.WithTimeout(ctx, shutdownWait)
	defer cancel()
	ctx = r.obsrecv.StartMetricsOp(ctx)
	err := r.next.ConsumeMetrics(ctx, md)
	r.obsrecv.EndMetricsOp(ctx, "", points, err)
	if err != nil {
		// An error from Shutdown would end a collector that is only reloading.
		r.scraper.logger.Warn("The pipeline refused the markers that end this run's series. A backend may count those series for a few more minutes", zap.Error(err))
	}
}
