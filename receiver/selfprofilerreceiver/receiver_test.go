// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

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

func TestADeadRunsLastSnapshotsGoFirst(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		dead := storetest.Start(t, dir, 0)
		take(dead, 1, 2, 3, 4, 460)
		dead.Kill()
		take(storetest.Start(t, dir, 5), 6, 7)

		assert.Equal(t, []string{
			"instance-00 likely_oom heap 460", "instance-00 likely_oom heap 4", "instance-00 likely_oom heap 3",
			"instance-05 running heap 6", "instance-05 running heap 7",
			"instance-00 likely_oom heap 1", "instance-00 likely_oom heap 2",
		}, start(t, config(dir), nil).after(time.Hour))
	})
}

func TestOnlyTheLastHeapIsSentAgainWhenItsRunDies(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		run := storetest.Start(t, dir, 0)
		take(run, 1, 460)
		h := start(t, config(dir), nil)
		assert.Len(t, h.after(time.Minute), 2)
		run.Kill()
		assert.Equal(t, []string{"instance-00 likely_oom heap 460"}, h.after(time.Minute))
		h.stop()
		assert.Empty(t, start(t, config(dir), nil).after(time.Minute))
	})
}

func TestAnOutageBacksOffAndRepeatsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1, 2)
		cfg, back, attempts := config(dir), time.Now().Add(time.Hour), 0
		cfg.Profiles = []string{"heap", "goroutine"}
		// The goroutine file sorts first, so each attempt fails in the middle of a snapshot.
		h := start(t, cfg, func(_ context.Context, file string) error {
			if file == "instance-00 running heap 1" && time.Now().Before(back) {
				attempts++
				return errors.New("unavailable")
			}
			return nil
		})
		assert.Equal(t, []string{"instance-00 running goroutine 0"}, h.after(time.Minute))
		metadatatest.AssertEqualSelfprofilerReceiverPendingSnapshots(t, h.telemetry, []metricdata.DataPoint[int64]{{Value: 2}}, metricdatatest.IgnoreTimestamp())

		assert.Equal(t, []string{"instance-00 running heap 1", "instance-00 running goroutine 0", "instance-00 running heap 2"}, h.after(2*time.Hour))
		h.stop()
		assert.InDelta(t, 70, attempts, 30, "about one a minute")
		assert.Equal(t, 1, h.logs.Len())
		assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, h.statuses)
	})
}

func TestWhatCanNeverBeSentIsCountedAndSkipped(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1, 2, 3, 4)
		heaps, err := filepath.Glob(filepath.Join(dir, "*", "*heap*"))
		require.NoError(t, err)
		require.NoError(t, os.Truncate(heaps[0], 20))
		h := start(t, config(dir), func(_ context.Context, file string) error {
			if file == "instance-00 running heap 2" {
				_ = os.Remove(heaps[2]) // If this fails, the file arrives below.
				return consumererror.NewPermanent(errors.New("too large"))
			}
			return nil
		})

		assert.Equal(t, []string{"instance-00 running heap 4"}, h.after(time.Hour))
		var want []metricdata.DataPoint[int64]
		for _, reason := range []string{"damaged", "deleted", "rejected"} {
			want = append(want, metricdata.DataPoint[int64]{Value: 1, Attributes: attribute.NewSet(attribute.String("reason", reason))})
		}
		metadatatest.AssertEqualSelfprofilerReceiverSkippedFiles(t, h.telemetry, want, metricdatatest.IgnoreTimestamp(), metricdatatest.IgnoreExemplars())
		assert.Equal(t, 1, h.logs.Len())
	})
}

func TestShutdownWaitsBrieflyForTheSnapshotInFlight(t *testing.T) {
	for delay, resent := range map[time.Duration]int{time.Second: 1, time.Hour: 2} {
		bubble(t, func(t *testing.T, dir string) {
			take(storetest.Start(t, dir, 0), 1, 2)
			began := time.Now()
			start(t, config(dir), func(ctx context.Context, _ string) error {
				select {
				case <-time.After(delay):
					return nil
				case <-ctx.Done():
					return consumererror.NewPermanent(ctx.Err())
				}
			}).stop()
			assert.Equal(t, min(delay, shutdownGrace), time.Since(began))
			assert.Len(t, start(t, config(dir), nil).after(time.Minute), resent)
		})
	}
}

func TestOneOfTwoReceiversSendsAndTheOtherTakesOver(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		run := storetest.Start(t, dir, 0)
		take(run, 1)
		first := start(t, config(dir), nil)
		second := start(t, config(dir), nil)
		take(run, 2)
		assert.Empty(t, second.after(time.Minute))
		assert.Len(t, first.after(0), 2)
		first.stop()
		take(run, 3)
		assert.Equal(t, []string{"instance-00 running heap 3"}, second.after(time.Minute))
	})
}

func TestTheDirectoryMayAppearLater(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		dir = filepath.Join(dir, "later")
		h := start(t, config(dir), nil)
		assert.Empty(t, h.after(time.Minute))
		take(storetest.Start(t, dir, 0), 1)
		assert.Len(t, h.after(time.Minute), 1)
	})
}

func TestABadCheckpointCostsOnlyRepeats(t *testing.T) {
	for name, tt := range map[string]struct {
		content, path string
		afterRestart  int
	}{
		"damaged":          {`{"format":1,"ru`, "c.json", 0},
		"other JSON":       {`{"runs":null}`, "c.json", 0},
		"newer":            {`{"format":2,"runs":[]}`, "c.json", 1},
		"below a file too": {"", "c.json/below", 1},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, dir string) {
				take(storetest.Start(t, dir, 0), 1)
				require.NoError(t, os.WriteFile(filepath.Join(dir, "c.json"), []byte(tt.content), 0o600))
				cfg := config(dir)
				cfg.CheckpointFile = filepath.Join(dir, tt.path)
				h := start(t, cfg, nil)
				assert.Len(t, h.after(time.Hour), 1)
				assert.InDelta(t, 1.5, h.logs.Len(), 0.5, "a warning or two, not one for each poll")
				h.stop()
				assert.Len(t, start(t, cfg, nil).after(time.Minute), tt.afterRestart)
			})
		})
	}
}

func TestTheCheckpointForgetsDeletedRuns(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		id := storetest.Leak(t, dir, 0, storetest.SpanMetrics).ID()
		h := start(t, config(dir), nil)
		mentions := func() bool {
			c := newCheckpoint(filepath.Join(dir, "checkpoint-selfprofiler.json"))
			require.NoError(t, c.load())
			_, ok := c.runs[id]
			return ok
		}
		require.True(t, mentions())
		require.NoError(t, os.RemoveAll(filepath.Join(dir, id)))
		h.after(time.Minute)
		assert.False(t, mentions())
	})
}

// The fixture is as v0.1.0 wrote it.
func TestCheckpointFormat1StaysReadable(t *testing.T) {
	c := newCheckpoint(filepath.Join("testdata", "checkpoint-format1.json"))
	require.NoError(t, c.load())
	var got []progress
	for _, p := range c.runs {
		got = append(got, p)
	}
	slices.SortFunc(got, func(a, b progress) int { return int(a.From - b.From) })
	assert.Equal(t, []progress{{Through: 1}, {Through: 2, From: 3}}, got)
}

func TestValidateNamesEveryBadKey(t *testing.T) {
	err := (&Config{Profiles: []string{"heap", "memory"}, PollInterval: -1}).Validate()
	for _, want := range []string{"directory must", `profiles: "memory"`, "poll_interval must"} {
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, (&Config{}).Validate(), "profiles must")
	require.NoError(t, config("somewhere").Validate())
}
