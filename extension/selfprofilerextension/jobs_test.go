// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/otel/metric"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// stallingCounter stands in for a disk that holds up a snapshot, as a fake clock cannot see a system call.
type stallingCounter struct {
	metric.Int64Counter
	resumed <-chan struct{}
}

func (c stallingCounter) Add(context.Context, int64, ...metric.AddOption) { <-c.resumed }

func TestAStalledSnapshotIsReportedAndOutlastsReloads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, resumed := t.TempDir(), make(chan struct{})
		startStalled := func() *rig {
			r := prepare(t, dir, roomy+", profiles: [heap]")
			r.telemetry.SelfprofilerSnapshots = stallingCounter{resumed: resumed}
			r.start()
			return r
		}
		stop := func(r *rig) {
			began := time.Now()
			require.NoError(t, r.NotReady())
			require.NoError(t, r.Shutdown(t.Context()))
			assert.LessOrEqual(t, time.Since(began), 2*diskWait)
			assert.NotZero(t, r.logs.FilterMessageSnippet("does not wait").Len())
			synctest.Wait()
		}
		stop(startStalled())
		left := runtime.NumGoroutine()
		for range 20 {
			stop(startStalled())
		}
		assert.Less(t, runtime.NumGoroutine(), left+5)

		r := startStalled()
		pass(stallAfter + time.Second)
		assert.Equal(t, 1, r.logs.FilterMessageSnippet("does not answer").Len())
		before := len(r.history())
		close(resumed)
		pass(2 * time.Minute)
		assert.Greater(t, len(r.history()), before)
		assert.Zero(t, r.stored().Ended)
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError, componentstatus.StatusOK}, r.statuses)
	})
}

// On a slow disk a snapshot can reach the run's directory before its lock does.
func TestARunWhoseLockIsLateDoesNotReportItsOwnDeath(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := prepare(t, t.TempDir(), roomy)
		run := runIn(r.directory)
		run.writer = profilestore.NewWriter(r.directory, profilestore.Info{Started: time.Now()})
		require.NoError(t, os.Mkdir(filepath.Join(r.directory, run.writer.ID()), 0o750))
		_, err := run.writer.Snapshot(time.Now(), profilestore.TriggerStart, profilestore.Details{}, streamed(profilestore.Heap))
		require.NoError(t, err)
		stalled := run.lockFor(jobDirectory)
		stalled <- struct{}{}
		r.start()
		synctest.Wait()
		<-stalled
		synctest.Wait()

		assert.Zero(t, r.logs.FilterMessageSnippet("died").Len())
		assert.Zero(t, r.value("previous_run"))
		assert.False(t, r.stored().Reported, "its real death would never be logged")
	})
}

func TestShutdownWaitsForASlowShutdownSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, t.TempDir(), roomy)
		synctest.Wait()
		resumed := make(chan struct{})
		r.telemetry.SelfprofilerSnapshots = stallingCounter{resumed: resumed}
		time.AfterFunc(diskWait+time.Second, func() { close(resumed) })
		require.NoError(t, r.NotReady())
		require.NoError(t, r.Shutdown(t.Context()))
		select {
		case <-resumed:
		default:
			assert.Fail(t, "the process would have ended in the middle of the snapshot")
			<-resumed
		}
	})
}
