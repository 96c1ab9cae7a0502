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
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/metric/metricdata/metricdatatest"
	"google.golang.org/grpc/codes"
	"pgregory.net/rapid"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
	"github.com/bulkhead-otel/bulkhead/receiver/selfprofilerreceiver/internal/metadatatest"
)

func TestADeadRunsLastSnapshotsGoFirst(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		dead := storetest.Start(t, dir, 0)
		take(dead, 1, 2, 3, 4, 460)
		dead.Kill()
		take(storetest.Start(t, dir, 5), 6, 7)

		assert.Equal(t, []string{
			"instance-00 likely_oom heap 460", "instance-00 likely_oom heap 4", "instance-00 likely_oom heap 3",
			"instance-05 running heap 7", "instance-05 running heap 6",
			"instance-00 likely_oom heap 2", "instance-00 likely_oom heap 1",
		}, start(t, config(dir), nil).after(time.Minute))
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

func TestAnOutageBacksOffAndLosesNothing(t *testing.T) {
	for name, failure := range map[string]error{
		"503":               errors.New("unavailable"),
		"429 over gRPC":     permanent(codes.ResourceExhausted),
		"500":               permanent(codes.Unknown),
		"401":               permanent(codes.Unauthenticated),
		"400 to everything": permanent(codes.InvalidArgument),
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, dir string) {
				run := storetest.Start(t, dir, 0)
				take(run, 1, 2, 3, 4)
				back := time.Now().Add(5 * time.Minute)
				attempts := 0
				// The outage begins in the middle of the backlog.
				h := start(t, config(dir), func(context.Context, string) error {
					attempts++
					if attempts > 1 && time.Now().Before(back) {
						return failure
					}
					return nil
				})
				take(run, 5)
				assert.Equal(t, []string{"instance-00 running heap 4"}, h.after(time.Minute))
				metadatatest.AssertEqualSelfprofilerReceiverPendingSnapshots(t, h.telemetry, []metricdata.DataPoint[int64]{{Value: 4}}, metricdatatest.IgnoreTimestamp())

				assert.ElementsMatch(t, []string{
					"instance-00 running heap 1", "instance-00 running heap 2", "instance-00 running heap 3", "instance-00 running heap 5",
				}, h.after(6*time.Minute))
				h.stop()
				assert.InDelta(t, 21, attempts, 8, "the waits grow to about a minute")
				assert.Equal(t, 1, h.logs.Len())
				assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, h.statuses)
			})
		})
	}
}

func TestAnOutageCostsFewRequestsHoweverManyRunsWait(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		for minute := range 8 {
			storetest.Leak(t, dir, minute, storetest.SpanMetrics)
		}
		var attempts []string
		h := start(t, config(dir), func(_ context.Context, file string) error {
			attempts = append(attempts, file)
			return permanent(codes.Unknown)
		})
		h.after(5 * time.Minute)
		h.stop()
		assert.Less(t, len(attempts), 25*(1+maxStoppedQueues))
		assert.Equal(t, "instance-07 likely_oom heap 460", attempts[len(attempts)-1-maxStoppedQueues], "each pass begins with the latest death")
	})
}

func TestAFileThatIsAlwaysRefusedHoldsUpNothing(t *testing.T) {
	for name, tt := range map[string]struct {
		failure error
		skipped map[string]int64
	}{
		"400":         {permanent(codes.InvalidArgument), map[string]int64{"rejected": 2}},
		"a processor": {consumererror.NewPermanent(errors.New("no")), map[string]int64{"rejected": 2}},
		"500":         {permanent(codes.Unknown), map[string]int64{}},
		"503":         {errors.New("unavailable"), map[string]int64{}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, dir string) {
				storetest.Leak(t, dir, 0, storetest.SpanMetrics)
				run := storetest.Start(t, dir, 5)
				take(run, 1, 2, 3)
				answer := func(_ context.Context, file string) error {
					if strings.HasSuffix(file, "heap 460") || strings.HasSuffix(file, "heap 2") {
						return tt.failure
					}
					return nil
				}
				h := start(t, config(dir), answer)
				assert.ElementsMatch(t, []string{
					"instance-00 likely_oom heap 10", "instance-00 likely_oom heap 210", "instance-05 running heap 1", "instance-05 running heap 3",
				}, h.after(5*time.Second))
				assert.Empty(t, h.after(5*time.Minute))
				take(run, 4)
				assert.Equal(t, []string{"instance-05 running heap 4"}, h.after(10*time.Second), "a new file does not wait for the backoff")
				assert.Equal(t, tt.skipped, h.skipped())
				h.stop()
				assert.Empty(t, start(t, config(dir), answer).after(time.Minute), "a restart repeats nothing")
			})
		})
	}
}

func TestABacklogThatIsTooOldHoldsUpNothingAndIsGivenUp(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		for minute := range 5 {
			storetest.Leak(t, dir, minute, storetest.SpanMetrics)
		}
		run := storetest.Start(t, dir, 5)
		take(run, slices.Repeat([]int64{1}, 50)...)
		take(run, 7)
		h := start(t, config(dir), func(_ context.Context, file string) error {
			if strings.HasSuffix(file, "heap 7") {
				return nil
			}
			return permanent(codes.InvalidArgument)
		})
		assert.Len(t, h.after(0), 1)
		take(run, 7)
		assert.Len(t, h.after(10*time.Second), 1)
		assert.Equal(t, map[string]int64{"rejected": 5*3 + 50}, h.skipped())
		metadatatest.AssertEqualSelfprofilerReceiverPendingSnapshots(t, h.telemetry, []metricdata.DataPoint[int64]{{Value: 0}}, metricdatatest.IgnoreTimestamp())
	})
}

// Such a backlog is never given up, as the error might as well be an outage.
func TestAfterAnOutageRecentFilesDoNotWaitBehindOldOnesThatAlwaysFail(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		run := storetest.Start(t, dir, 0)
		take(run, slices.Repeat([]int64{1}, 100)...)
		take(run, 7, 7, 7, 7, 7)
		back := time.Now().Add(15 * time.Minute)
		h := start(t, config(dir), func(_ context.Context, file string) error {
			if time.Now().Before(back) || strings.HasSuffix(file, "heap 1") {
				return permanent(codes.Unknown)
			}
			return nil
		})
		assert.Empty(t, h.after(time.Until(back)))
		take(run, 7)
		assert.Len(t, h.after(time.Minute), 6)
	})
}

func TestWhatCannotBeReadIsCountedAndSkipped(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1, 2, 3, 4)
		heaps, err := filepath.Glob(filepath.Join(dir, "*", "*heap*"))
		require.NoError(t, err)
		require.NoError(t, os.Truncate(heaps[0], 20))
		require.NoError(t, os.WriteFile(heaps[1], storetest.Inflated(storetest.EmptyEntries["locations"], 200_000), 0o600))
		h := start(t, config(dir), func(context.Context, string) error {
			_ = os.Remove(heaps[2]) // If this fails, the file arrives below.
			return nil
		})

		assert.Equal(t, []string{"instance-00 running heap 4"}, h.after(time.Minute))
		assert.Equal(t, map[string]int64{"damaged": 2, "deleted": 1}, h.skipped())
		assert.Equal(t, 1, h.logs.Len())
	})
}

func TestALargeFileResumesAtThePartThatFailed(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		samples := slices.Repeat([]storetest.Sample{{Stack: []string{"f"}, Value: storetest.MiB}}, 2*maxRequestSamples+5)
		storetest.Start(t, dir, 0).Take(profilestore.TriggerInterval, storetest.Moment{Heap: samples})
		requests := 0
		h := start(t, config(dir), func(context.Context, string) error {
			requests++
			if requests > 1 {
				return permanent(codes.ResourceExhausted)
			}
			return nil
		})
		assert.Equal(t, []string{"instance-00 running heap 8000"}, h.after(time.Minute))
		h.stop()
		assert.Equal(t, []string{"instance-00 running heap 8000", "instance-00 running heap 5"}, start(t, config(dir), nil).after(time.Minute))
	})
}

// The pipeline fails at random and the receiver restarts, while the run writes, is thinned and dies.
func TestEveryFileIsSentOnceAndTheLastHeapWithItsOutcome(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		steps := rapid.SliceOfN(rapid.SampledFrom([]string{"take", "take", "thin", "restart", "wait"}), 0, 12).Draw(r, "steps")
		failures := rapid.SliceOfN(rapid.Bool(), 0, 20).Draw(r, "failures")
		sent := map[string]int{}
		var onDisk []int64
		bubble(t, func(t *testing.T, dir string) {
			cfg := config(dir)
			answer := func(_ context.Context, file string) error {
				if len(failures) > 0 {
					fail := failures[0]
					failures = failures[1:]
					if fail {
						return permanent(codes.ResourceExhausted)
					}
				}
				sent[strings.TrimPrefix(file, "instance-00 ")]++
				return nil
			}
			run := storetest.Start(t, dir, 0)
			h := start(t, cfg, answer)
			var seq int64
			for _, step := range steps {
				switch {
				case step == "take":
					seq++
					take(run, seq)
					onDisk = append(onDisk, seq)
				case step == "thin" && len(onDisk) > 1:
					files, _ := filepath.Glob(filepath.Join(dir, "*", fmt.Sprintf("*-%06d-*", onDisk[len(onDisk)-2])))
					for _, file := range files {
						require.NoError(t, os.Remove(file))
					}
					onDisk = slices.Delete(onDisk, len(onDisk)-2, len(onDisk)-1)
				case step == "restart":
					h.stop()
					h = start(t, cfg, answer)
				case step == "wait":
					h.after(cfg.PollInterval)
				}
			}
			run.Kill()
			h.after(15 * time.Minute)
		})
		for i, seq := range onDisk {
			alive, dead := sent[fmt.Sprint("running heap ", seq)], sent[fmt.Sprint("killed heap ", seq)]
			if i == len(onDisk)-1 {
				require.LessOrEqual(r, alive, 1)
				require.Equal(r, 1, dead)
			} else {
				require.Equal(r, 1, alive+dead, "snapshot %d of %v", seq, sent)
			}
		}
	})
}
