// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/ringstore"
)

func TestHiddenLeak(t *testing.T) {
	for name, stop := range map[string]func(*replay){"clean stop": (*replay).stop, "SIGKILL": (*replay).kill} {
		t.Run(name, func(t *testing.T) {
			run(t, func(t *testing.T, r *replay) {
				r.start()
				f := r.spawn("a", "leaky", 0, 0)
				f.memory = func(age time.Duration) float64 { return 1024 + 1024*min(age.Hours(), 3) }
				for f.growth == nil && r.now.Sub(epoch) < time.Hour {
					r.scrape(f)
				}
				require.NotNil(t, f.growth, "not suspected within the first hour")
				assert.Equal(t, 1, f.ring)
				assert.Less(t, f.mib, 2048.0, "usage alone must not explain the ring")
				assert.InEpsilon(t, 1024*mib/3600.0, f.growth.DoubleValue(), 0.02)
				r.scrapeFor(epoch.Add(2*time.Hour).Sub(r.now), f)
				assert.Equal(t, 1, r.logs.FilterMessage("Suspected memory leak").Len())

				stop(r)
				r.start()
				r.scrape(f)
				require.NotNil(t, f.growth, "forgotten in the restart")
				assert.EqualValues(t, 1, r.metric("suspects"))
				assert.Equal(t, ringstore.ReasonLeak, r.storedProcess(f).Reason)

				// At hour three it levels off, and the series of the gauge ends with a marker.
				for !f.growth.Flags().NoRecordedValue() {
					r.scrape(f)
					require.NotNil(t, f.growth)
					require.Less(t, r.now.Sub(epoch), 4*time.Hour)
				}
				assert.Greater(t, r.now.Sub(epoch), 3*time.Hour)
				r.scrape(f)
				assert.Nil(t, f.growth)
				assert.Zero(t, r.metric("suspects"))
				assert.Zero(t, r.logs.FilterMessage("Suspected memory leak").Len(), "logged again")
			})
		})
	}
}

func TestSlowLeaksAreFoundAcrossRestarts(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.step = 5 * time.Minute
		r.start()
		week, weeks := r.spawn("a", "week", 0, 0), r.spawn("a", "weeks", 0, 0)
		sawtooth := func(age time.Duration) float64 { return 200 * math.Mod(age.Minutes(), 47) / 47 }
		week.memory = func(age time.Duration) float64 { return 500 + 100*age.Hours()/24 + sawtooth(age) }
		weeks.memory = func(age time.Duration) float64 { return 500 + 8*age.Hours()/24 }
		for days := 1; days <= 25; days++ {
			r.scrapeFor(day-time.Hour, week, weeks)
			assert.Equal(t, days >= 7, week.growth != nil, "day %d", days)
			assert.Equal(t, days >= 25, weeks.growth != nil, "day %d", days)
			r.kill()
			r.now = r.now.Add(time.Hour)
			r.start()
		}
		assert.InEpsilon(t, 100*mib/day.Seconds(), week.growth.DoubleValue(), 0.05)
	})
}

func TestASuspicionEndsWhenTheMemoryIsGivenBack(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.step = 5 * time.Minute
		r.start()
		f := r.spawn("a", "cache", 0, 0)
		f.memory = func(age time.Duration) float64 { return 100 + 100*age.Hours()/24 }
		r.scrapeFor(7*day, f)
		require.Equal(t, 1, f.ring)
		f.memory = nil
		f.mib = 100
		r.scrapeFor(40*time.Minute, f)
		assert.Nil(t, f.growth)
		assert.Equal(t, 3, f.ring)
	})
}

func TestALargeCycleIsSuspectedOnlyOnce(t *testing.T) {
	run(t, func(t *testing.T, r *replay) {
		r.step = 5 * time.Minute
		r.start()
		f := r.spawn("a", "cache", 0, 0)
		f.memory = func(age time.Duration) float64 { return 2100 - 2000*math.Cos(2*math.Pi*age.Hours()/24) }
		r.scrapeFor(day, f)
		require.Equal(t, 1, r.logs.FilterMessage("Suspected memory leak").Len())
		r.restart()
		r.scrapeFor(3*day, f)
		require.Zero(t, r.logs.FilterMessage("Suspected memory leak").Len())

		f.memory = func(age time.Duration) float64 { return 100 + 1024*(age-4*day).Hours() }
		r.scrapeFor(5*time.Hour, f)
		assert.NotNil(t, f.growth, "a rise beyond the cycle's peak is a leak")
	})
}
