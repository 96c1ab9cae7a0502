// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadatatest"
)

// harness is a running receiver, its host and its pipeline. It lives in a synctest bubble.
type harness struct {
	component.Host
	receiver  component.Component
	t         *testing.T
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs

	mu       sync.Mutex
	got      []string
	statuses []componentstatus.Status
}

func config(dir string) *Config {
	return &Config{Directory: dir, Profiles: []string{"heap"}, PollInterval: 10 * time.Second}
}

// start runs a receiver until it is idle. answer, if set, is the pipeline's reply to each file.
func start(t *testing.T, cfg *Config, answer func(context.Context, string) error) *harness {
	core, logs := observer.New(zap.WarnLevel)
	h := &harness{Host: componenttest.NewNopHost(), t: t, telemetry: componenttest.NewTelemetry(), logs: logs}
	next, err := xconsumer.NewProfiles(func(ctx context.Context, profiles pprofile.Profiles) error {
		if answer != nil {
			if err := answer(ctx, summary(profiles)); err != nil {
				return err
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.got = append(h.got, summary(profiles))
		return nil
	})
	require.NoError(t, err)
	set := metadatatest.NewSettings(h.telemetry)
	set.ID, set.Logger = component.NewID(metadata.Type), zap.New(core)
	h.receiver, err = createProfiles(t.Context(), set, cfg, next)
	require.NoError(t, err)
	require.NoError(t, h.receiver.Start(t.Context(), h))
	t.Cleanup(h.stop)
	synctest.Wait()
	return h
}

// summary reads "instance-00 likely_oom heap 460", with the total in MiB.
func summary(profiles pprofile.Profiles) string {
	resource := profiles.ResourceProfiles().At(0)
	attrs := resource.Resource().Attributes().AsRaw()
	var total int64
	for _, s := range resource.ScopeProfiles().At(0).Profiles().At(0).Samples().All() {
		total += s.Values().At(0)
	}
	return fmt.Sprint(attrs["service.instance.id"], " ", attrs["bulkhead.run.outcome"], " ", attrs["bulkhead.profile.kind"], " ", total>>20)
}

func (h *harness) Report(event *componentstatus.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.statuses = append(h.statuses, event.Status())
}

func (h *harness) stop() { require.NoError(h.t, h.receiver.Shutdown(context.Background())) }

// after lets time pass, and returns what has arrived since the last call.
func (h *harness) after(d time.Duration) []string {
	time.Sleep(d)
	synctest.Wait()
	h.mu.Lock()
	defer h.mu.Unlock()
	got := h.got
	h.got = nil
	return got
}

func take(run *storetest.Run, sizes ...int64) {
	for _, size := range sizes {
		run.Take(profilestore.TriggerInterval, storetest.Moment{Heap: []storetest.Sample{{Stack: storetest.SpanMetrics, Value: size << 20}}})
	}
}

func bubble(t *testing.T, test func(t *testing.T, dir string)) {
	synctest.Test(t, func(t *testing.T) { test(t, t.TempDir()) })
}

// skipped returns the count of skipped files by reason.
func (h *harness) skipped() map[string]int64 {
	counts := map[string]int64{}
	metric, err := h.telemetry.GetMetric("otelcol_selfprofiler_receiver_skipped_files")
	if err != nil {
		return counts
	}
	for _, point := range metric.Data.(metricdata.Sum[int64]).DataPoints {
		reason, _ := point.Attributes.Value("reason")
		counts[reason.AsString()] = point.Value
	}
	return counts
}

// permanent is what an OTLP exporter makes of an answer that it does not retry.
func permanent(code codes.Code) error {
	return consumererror.NewPermanent(status.Error(code, "refused"))
}
