// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/processor/processortest"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
	"github.com/bulkhead-otel/bulkhead/processor/ringclassifierprocessor/internal/metadata"
)

// classifiedHost leaves a stopped replay, whose file holds active processes in ring 2.
func classifiedHost(r *replay) []*fake {
	r.step = time.Minute
	r.start()
	all := r.spawnMany(150, "a", "worker", 0.1, 1)
	r.scrapeFor(12*time.Minute, all...)
	r.stop()
	return all
}

// requireOutage checks that a failure of the file is told once, and costs no metrics.
func requireOutage(r *replay, cause string, all []*fake) {
	r.t.Helper()
	for range 30 {
		r.scrapeFor(r.step, all...)
		require.Equal(r.t, 3*len(all), r.out.DataPointCount())
	}
	require.Len(r.t, r.warnings(), 1)
	assert.Contains(r.t, r.warnings()[0].ContextMap()["error"], cause)
	require.Len(r.t, r.status.events, 1)
	assert.Equal(r.t, componentstatus.StatusRecoverableError, r.status.events[0].Status())
	assert.Positive(r.t, r.metric("state_errors"))
	assert.GreaterOrEqual(r.t, r.metric("state_age"), int64(140))
}

// requireRecovery checks that the file catches up, once the cause is gone.
func requireRecovery(r *replay, all []*fake) {
	r.t.Helper()
	time.Sleep(maxRetryWait)
	r.flush()
	require.Len(r.t, r.status.events, 2)
	assert.Equal(r.t, componentstatus.StatusOK, r.status.events[1].Status())
	assert.LessOrEqual(r.t, r.metric("state_age"), int64(5))
	assert.Equal(r.t, fileSize(r), r.metric("state_size"))
	assert.Len(r.t, r.stored().Processes, len(all))

	had := ringsOf(all)
	r.kill()
	r.start()
	r.scrape(all...)
	assert.Equal(r.t, had, ringsOf(all))
}

func TestLifecycle(t *testing.T) {
	cfg, factory := testConfig(t), NewFactory()
	cfg.State.Path = filepath.Join(filepath.Dir(cfg.State.Path), "new", "rings.db")
	for i := range 3 {
		p, err := factory.CreateMetrics(t.Context(), processortest.NewNopSettings(metadata.Type), cfg, consumertest.NewNop())
		require.NoError(t, err)
		if i == 0 {
			assert.NoDirExists(t, filepath.Dir(cfg.State.Path), "validate must touch no file")
		}
		require.NoError(t, p.Start(t.Context(), componenttest.NewNopHost()))
		require.NoError(t, p.Shutdown(t.Context()))
		require.NoError(t, p.Shutdown(t.Context()))
		store, _, err := ringstore.Open(cfg.State.Path, cfg.State.MaxEntries)
		require.NoError(t, err, "the lock outlived the processor")
		require.NoError(t, store.Close())
	}
}

func TestASteadyHostWritesOnlyItsHistory(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := classifiedHost(r)
		r.start()
		writes := 0
		for range 60 {
			before := r.storedProcess(all[0]).Seen
			r.scrapeFor(time.Minute, all...)
			if r.storedProcess(all[0]).Seen != before {
				writes++
			}
		}
		assert.InDelta(t, 4, writes, 1)
	})
}

func TestADamagedFileIsSetAside(t *testing.T) {
	for name, c := range map[string]struct {
		damage    func([]byte) []byte
		leastKept int
	}{
		"truncated":          {damage: func(b []byte) []byte { return b[:3*os.Getpagesize()] }},
		"without meta pages": {damage: func(b []byte) []byte { return append(make([]byte, 2*os.Getpagesize()), b[2*os.Getpagesize():]...) }},
		"bit-flipped":        {damage: func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("worker-77"), []byte("worker-76")) }, leastKept: 149},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				all := classifiedHost(r)
				file, err := os.ReadFile(r.cfg.State.Path)
				require.NoError(t, err)
				file = c.damage(file)
				require.NoError(t, os.WriteFile(r.cfg.State.Path, file, 0o600))

				r.start()
				r.scrapeFor(time.Minute, all...)
				assert.Equal(t, 3*len(all), r.out.DataPointCount())
				assert.GreaterOrEqual(t, countRings(all)[2], c.leastKept)
				assert.Len(t, r.stored().Processes, len(all))
				require.Len(t, r.warnings(), 1)
				assert.Contains(t, r.warnings()[0].Message, "damaged")
				assert.EqualValues(t, 1, r.metric("state_errors"))
				aside, err := os.ReadFile(r.cfg.State.Path + ringstore.DamagedSuffix)
				require.NoError(t, err)
				assert.Equal(t, file, aside)
			})
		})
	}
}

func TestANewerFileIsLeftUntouched(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := classifiedHost(r)
		formatRecord := func(version byte) []byte {
			b := append([]byte("f\x00\x00\x00\x00\x00\x00\x00\x00"), version)
			return binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)))
		}
		file, err := os.ReadFile(r.cfg.State.Path)
		require.NoError(t, err)
		file = bytes.ReplaceAll(file, formatRecord(ringstore.Version), formatRecord(ringstore.Version+1))
		require.NoError(t, os.WriteFile(r.cfg.State.Path, file, 0o600))

		r.start()
		requireOutage(r, "newer version", all)
		r.stop()
		after, err := os.ReadFile(r.cfg.State.Path)
		require.NoError(t, err)
		assert.Equal(t, file, after)
		assert.NoFileExists(t, r.cfg.State.Path+ringstore.DamagedSuffix)
	})
}

func TestAForeignFileIsLeftUntouchedUntilItIsMovedAway(t *testing.T) {
	for name, file := range map[string][]byte{"YAML": []byte("receivers:\n  otlp:\n"), "zeros": make([]byte, 1<<16)} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				require.NoError(t, os.WriteFile(r.cfg.State.Path, file, 0o600))
				r.start()
				all := r.spawnMany(3, "a", "worker", 0.1, 1)
				requireOutage(r, "not a ring state file", all)
				after, err := os.ReadFile(r.cfg.State.Path)
				require.NoError(t, err)
				assert.Equal(t, file, after)
				assert.NoFileExists(t, r.cfg.State.Path+ringstore.DamagedSuffix)

				require.NoError(t, os.Remove(r.cfg.State.Path))
				requireRecovery(r, all)
			})
		})
	}
}

func TestAHeldLockIsNotDamage(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Experiment = leanExperiment("x")
		r.cfg.Experiment.Arms = r.cfg.Experiment.Arms[:1]
		all := classifiedHost(r)
		holder, _, err := ringstore.Open(r.cfg.State.Path, r.cfg.State.MaxEntries)
		require.NoError(t, err)

		r.start()
		r.scrape(all...)
		assert.Equal(t, [6]int{2: len(all)}, countRings(all), "a locked file can still be read")
		all = append(all, r.spawn("a", "late", 1, 1))
		requireOutage(r, "another collector", all)
		points := r.metric("experiment_points_in")
		require.NoError(t, holder.Close())
		requireRecovery(r, all)
		assert.Equal(t, points+int64(3*len(all)), r.metric("experiment_points_in"))
		assert.NoFileExists(t, r.cfg.State.Path+ringstore.DamagedSuffix)
	})
}

func TestAFileThatComesLateAddsItsHistory(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		all := classifiedHost(r)
		path := r.cfg.State.Path
		require.NoError(t, os.Rename(path, path+".away"))
		require.NoError(t, os.Mkdir(path, 0o700))

		r.start()
		requireOutage(r, "is a directory", all)
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.Rename(path+".away", path))
		requireRecovery(r, all)
		assert.Less(t, r.storedProcess(all[0]).Born, epoch.Add(2*time.Minute).UnixNano())
	})
}

func TestAFileThatComesLateAddsItsPointsToTheExperiment(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.cfg.Experiment = leanExperiment("x")
		all := classifiedHost(r)
		path := r.cfg.State.Path
		require.NoError(t, os.Rename(path, path+".away"))
		require.NoError(t, os.Mkdir(path, 0o700))

		r.start()
		r.scrapeFor(5*time.Minute, all...)
		require.NoError(t, os.Remove(path))
		require.NoError(t, os.Rename(path+".away", path))
		r.flush()
		assert.EqualValues(t, (12+5)*3*len(all), r.metric("experiment_points_in"))
		assert.EqualValues(t, len(all), r.metric("experiment_processes"))
	})
}

func TestReloadsDoNotHideThatNothingIsSaved(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		require.NoError(t, os.Mkdir(r.cfg.State.Path, 0o700))
		r.start()
		for range 10 {
			time.Sleep(time.Minute)
			r.factory = newFactory(func() time.Duration { return r.uptime })
			r.restart()
		}
		assert.EqualValues(t, 600, r.metric("state_age"))

		require.NoError(t, os.Remove(r.cfg.State.Path))
		r.restart()
		assert.Zero(t, r.metric("state_age"))
	})
}

func TestTheStateAgeOfALockedOutProcessorIsItsOwn(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		set := processortest.NewNopSettings(metadata.Type)
		set.ID = component.NewIDWithName(metadata.Type, "holder")
		holder, err := r.factory.CreateMetrics(t.Context(), set, r.cfg, consumertest.NewNop())
		require.NoError(t, err)
		require.NoError(t, holder.Start(t.Context(), componenttest.NewNopHost()))
		defer func() { assert.NoError(t, holder.Shutdown(t.Context())) }()

		r.start()
		requireOutage(r, "another collector", r.spawnMany(1, "a", "worker", 0, 1))
	})
}

func TestAShutdownThatCannotWaitStillWritesEverything(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		canceled, cancel := context.WithCancel(t.Context())
		cancel()
		for want := 1; want <= 20; want++ {
			r.start()
			r.scrape(r.spawn("a", "worker", 0, 1))
			require.NoError(t, r.processor.Shutdown(canceled))
			synctest.Wait()
			r.stop()
			require.Len(t, r.stored().Processes, want)
		}
	})
}
