// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux && drill

package pipeline

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
)

func TestSoakPipeline(t *testing.T) {
	const (
		length      = 30 * time.Minute
		sampleEvery = 5 * time.Second
		reloadEvery = 2 * time.Minute
		outageFrom  = 11 * time.Minute
		outageTo    = 16 * time.Minute
		profilesMiB = 16
		entries     = 500
	)
	var down atomic.Bool
	var taken, refused atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if down.Load() {
			refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		taken.Add(1)
	}))
	t.Cleanup(backend.Close)

	churn(t)
	state := t.TempDir()
	debug := rig.Endpoint(t)
	// With short intervals and low limits, half an hour reaches the limits that would otherwise take days.
	c := rig.Setup{
		Config: rig.Example(t, "agent.yaml"),
		Overlay: fmt.Sprintf(`
extensions:
  selfprofiler: {interval: 2s, retention: {max_size_mib: %d}}
  pprof: {endpoint: %q}
receivers: {cappedprocess: {collection_interval: 1s, scrape_process_delay: 0s}}
processors: {ringclassifier: {state: {max_entries: %d}}}
service: {extensions: [selfprofiler, pprof]}
`, profilesMiB, debug, entries),
		Env: []string{"REMOTE_WRITE_URL=" + backend.URL, "STATE_DIRECTORY=" + state, "GOMEMLIMIT=160MiB"},
	}.Start(t)

	var rss, descriptors, goroutines, profiles, rings []int64
	var takenByOutageEnd int64
	tick := time.Tick(sampleEvery)
	for elapsed := sampleEvery; elapsed <= length; elapsed += sampleEvery {
		<-tick
		require.True(t, c.Running(), "the collector ended after %s", elapsed)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", c.PID()))
		require.NoError(t, err)
		rss = append(rss, c.RSS())
		descriptors = append(descriptors, int64(len(open)))
		goroutines = append(goroutines, int64(rig.Goroutines(t, debug)))
		profiles = append(profiles, diskUse(filepath.Join(state, "profiles")))
		rings = append(rings, diskUse(filepath.Join(state, "rings.db")))
		wasDown := down.Swap(elapsed >= outageFrom && elapsed < outageTo)
		if wasDown {
			takenByOutageEnd = taken.Load()
		} else if elapsed%reloadEvery == 0 {
			c.Reload()
		}
	}
	c.Stop()

	// ends returns the median of minutes 5 to 10, which are before the outage, and that of the last five minutes.
	ends := func(v []int64) (early, late int64) {
		n := int(5 * time.Minute / sampleEvery)
		return slices.Sorted(slices.Values(v[n : 2*n]))[n/2], slices.Sorted(slices.Values(v[len(v)-n:]))[n/2]
	}
	table := rig.NewTable(t, "Soak of examples/agent.yaml, "+length.String())
	early, late := ends(rss)
	table.Check("RSS, early and late", fmt.Sprintf("%.1f, %.1f MiB", float64(early)/mib, float64(late)/mib), "at most 10% more", late*10 <= early*11)
	table.Note("RSS at its peak", fmt.Sprintf("%.1f MiB", float64(slices.Max(rss))/mib))
	early, late = ends(descriptors)
	table.Check("descriptors, early and late", fmt.Sprintf("%d, %d", early, late), "at most 2 more", late <= early+2)
	early, late = ends(goroutines)
	table.Check("goroutines, early and late", fmt.Sprintf("%d, %d", early, late), "at most 2 more", late <= early+2)
	table.Check("snapshots at their largest", fmt.Sprintf("%.1f MiB", float64(slices.Max(profiles))/mib), fmt.Sprintf("%d MiB", profilesMiB), slices.Max(profiles) <= profilesMiB*mib)
	table.Check("ring state at its largest", fmt.Sprintf("%d KiB", slices.Max(rings)>>10), "1 KiB for each process and workload", slices.Max(rings) <= 2*entries<<10+32<<10)
	after := taken.Load() - takenByOutageEnd
	table.Check("requests refused, and taken after the outage", fmt.Sprintf("%d, %d", refused.Load(), after), "some of each", refused.Load() > 0 && after > 0)
}

func diskUse(path string) (size int64) {
	// Retention deletes files while we walk.
	_ = filepath.WalkDir(path, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
