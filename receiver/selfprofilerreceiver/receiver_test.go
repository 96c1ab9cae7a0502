// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"context"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func TestShutdownWaitsBrieflyForTheRequestInFlight(t *testing.T) {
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

func TestShutdownLeavesAPipelineThatIgnoresIt(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1, 2)
		release := make(chan struct{})
		stuck := start(t, config(dir), func(context.Context, string) error {
			<-release
			return nil
		})
		began := time.Now()
		stuck.stop()
		assert.Equal(t, shutdownGrace+abortGrace, time.Since(began))
		assert.Equal(t, 1, stuck.logs.FilterMessageSnippet("stalled").Len())

		next := start(t, config(dir), nil)
		assert.Empty(t, next.after(time.Minute))
		close(release)
		assert.Equal(t, []string{"instance-00 running heap 1"}, next.after(time.Minute))
		assert.Equal(t, []string{"instance-00 running heap 2"}, stuck.after(0))
	})
}

func TestAPanicStopsOnlyTheReceiverAndItsFileIsNotTriedForEver(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		take(storetest.Start(t, dir, 0), 1, 2)
		answer := func(_ context.Context, file string) error {
			if file == "instance-00 running heap 2" {
				panic("a bug")
			}
			return nil
		}
		for range maxDeaths {
			h := start(t, config(dir), answer)
			assert.Empty(t, h.after(time.Minute))
			h.stop()
			require.Equal(t, 1, h.logs.Len())
			assert.Equal(t, zap.ErrorLevel, h.logs.All()[0].Level)
			assert.Contains(t, h.logs.All()[0].ContextMap()["stack"], "receiver_test.go")
			assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError}, h.statuses)
		}
		h := start(t, config(dir), answer)
		assert.Equal(t, []string{"instance-00 running heap 1"}, h.after(time.Minute))
		assert.Equal(t, map[string]int64{"crashed": 1}, h.skipped())
	})
}

// What the checkpoint holds during a request is what a kill at that moment would leave.
func TestAKillDuringARequestDoesNotCountAgainstItsFile(t *testing.T) {
	bubble(t, func(t *testing.T, dir string) {
		run := storetest.Start(t, dir, 0)
		run.Take(profilestore.TriggerInterval, storetest.Moment{Heap: slices.Repeat([]storetest.Sample{{Value: 1}}, 2*maxRequestSamples+1)})
		var marks []partialFile
		start(t, config(dir), func(context.Context, string) error {
			runs, err := readCheckpoint(filepath.Join(dir, "checkpoint-selfprofiler.json"))
			for _, mark := range runs[run.ID()].Started {
				marks = append(marks, *mark)
			}
			return err
		}).stop()
		assert.Equal(t, []partialFile{
			{},
			{position: position{Parts: 1, Samples: maxRequestSamples}},
			{position: position{Parts: 2, Samples: 2 * maxRequestSamples}},
		}, marks)
	})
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
