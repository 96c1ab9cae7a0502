// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package selfprofiler

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/web"
)

// keepAll stops retention from deleting what a test has planted.
const keepAll = "retention: {max_age: 1000000h, max_size_mib: 4096}"

// memoryUse is a collector's peak memory once it has started on a directory, and once it
// has served the page and the bundle together. It also holds what the collector put out.
type memoryUse struct {
	started, served int
	log, page       string
	bundleBytes     int64
}

func measureMemory(t *testing.T, dir, settings string, limitMiB int) memoryUse {
	t.Helper()
	endpoint := rig.Endpoint(t)
	c := profiled(t, dir, fmt.Sprintf("%s, %s, http: {endpoint: %q}", settings, assumedLimit(limitMiB), endpoint)).Start(t)
	c.KillAtRSS(int64(limitMiB) * mib)
	c.WaitLog(diedLine)
	rig.Until(t, "the first pruning", func() bool { return counter(c, "store_size") > 0 })
	use := memoryUse{started: c.PeakMiB()}

	download := func(path string, to io.Writer) (int64, error) {
		resp, err := http.Get("http://" + endpoint + path)
		if err != nil {
			return 0, err
		}
		defer resp.Body.Close()
		assert.Equal(t, http.StatusOK, resp.StatusCode, path)
		return io.Copy(to, resp.Body)
	}
	var page strings.Builder
	var pageErr, bundleErr error
	var requests sync.WaitGroup
	requests.Go(func() { _, pageErr = download("/", &page) })
	requests.Go(func() { use.bundleBytes, bundleErr = download("/"+web.BundlePath, io.Discard) })
	requests.Wait()
	require.NoError(t, errors.Join(pageErr, bundleErr), "the collector may have been killed at its limit")
	use.served = c.PeakMiB()
	use.page = page.String()
	use.log = c.Log()
	c.Stop()
	t.Logf("peak RSS: %d MiB after the start, %d MiB after the page and the bundle", use.started, use.served)
	return use
}

// plantRuns adds dead runs, each with as many copies of a real run's first snapshot.
func plantRuns(t *testing.T, dir, model string, runs, snapshots int) {
	t.Helper()
	originals, err := filepath.Glob(filepath.Join(model, "*-000001-start.*"))
	require.NoError(t, err)
	require.Len(t, originals, 3)
	at := time.Now().Add(-time.Hour).UTC()
	for range runs {
		w := profilestore.NewWriter(dir, profilestore.Info{Started: at})
		_, err = w.Ensure()
		require.NoError(t, err)
		require.NoError(t, w.Close())
		for seq := 1; seq <= snapshots; seq++ {
			at = at.Add(100 * time.Millisecond)
			for _, original := range originals {
				_, suffix, _ := strings.Cut(filepath.Base(original), "-start.")
				name := fmt.Sprintf("%s-%06d-interval.%s", at.Format("20060102T150405.000Z"), seq, suffix)
				require.NoError(t, os.Link(original, filepath.Join(dir, w.ID(), name)))
			}
		}
	}
}

func TestMemoryDoesNotGrowWithTheDirectory(t *testing.T) {
	const snapshots, limitMiB, allowedMiB = 12_000, 150, 24
	small := t.TempDir()
	model := killedRun(t, small)
	base := measureMemory(t, small, keepAll, limitMiB)
	for name, c := range map[string]struct {
		runs      int
		retention string
	}{
		"one run":                 {1, keepAll},
		"60 runs":                 {60, keepAll},
		"one run, over the bound": {1, "retention: {max_size_mib: 32}"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			plantRuns(t, dir, model, c.runs, snapshots/c.runs)
			use := measureMemory(t, dir, c.retention, limitMiB)
			assert.Less(t, use.started-base.started, allowedMiB)
			assert.Less(t, use.served-base.served, allowedMiB)
			if c.retention == keepAll {
				assert.Greater(t, use.bundleBytes, int64(snapshots*100))
			} else {
				assert.LessOrEqual(t, sizeOf(t, dir), int64(32*mib))
			}
		})
	}
}

// manyNames is a valid heap profile that has as many long names as a reader takes, each in use.
func manyNames() []byte {
	var samples []storetest.Sample
	for i := range 36_000 {
		samples = append(samples, storetest.Sample{Stack: []string{fmt.Sprintf("a.b/%0100dprocessor.f[T]", i)}, Value: mib})
	}
	return encode(storetest.Heap(samples...))
}

// oneLongName has many functions that share one name, which a report shortens.
func oneLongName() []byte {
	p := storetest.Heap(storetest.Sample{Stack: storetest.Decoded, Value: mib})
	name := strings.Repeat("x", 1000)
	for id := range uint64(140_000) {
		p.Function = append(p.Function, &profile.Function{ID: id + 100, Name: name})
	}
	return encode(p)
}

func encode(p *profile.Profile) []byte {
	var file bytes.Buffer
	_ = p.Write(&file) // A buffer takes all that is written.
	return file.Bytes()
}

func TestNoFileOfADeadRunCostsMoreThanTheStatedBound(t *testing.T) {
	const limitMiB = 200
	small := t.TempDir()
	storetest.Leak(t, small, 0, storetest.SpanMetrics)
	base := measureMemory(t, small, keepAll, limitMiB)

	var classes strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&classes, `"%d":1,`, i)
	}
	trace := "unix_ms,rss,usage,limit,heap_live,heap_objects,stacks,runtime,goroutines\n" + strings.Repeat("1,1,1,1,1,1,1,1,1\n", 60_000)
	for name, c := range map[string]struct {
		runs int
		// files maps a pattern in each run to the new content.
		files map[string][]byte
		named string
	}{
		"8 million locations": {1, map[string][]byte{"*3-memory.heap.pb.gz": storetest.Inflated(storetest.EmptyEntries["locations"], 8_000_000)}, "000003-memory.heap.pb.gz"},
		"8 million samples":   {1, map[string][]byte{"*3-memory.heap.pb.gz": storetest.Inflated(storetest.EmptyEntries["samples"], 8_000_000)}, "000003-memory.heap.pb.gz"},
		"many names":          {2, map[string][]byte{"*.heap.pb.gz": manyNames()}, ""},
		"one long name":       {2, map[string][]byte{"*.heap.pb.gz": oneLongName()}, ""},
		"every other file, in 50 runs": {50, map[string][]byte{
			"trace.csv":     []byte(trace),
			"crash.txt":     make([]byte, mib),
			"run.json":      fmt.Appendf(nil, `{"format":1,"host":"%s"}`, strings.Repeat("\x7f", 60_000)),
			"*-start.json":  fmt.Appendf(nil, `{"memory":{"time":"%s"}}`, strings.Repeat("\x7f", 60_000)),
			"*-memory.json": fmt.Appendf(nil, `{"classes":{%s"a":1}}`, classes.String()),
		}, "trace.csv"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for minute := range c.runs {
				run := filepath.Join(dir, storetest.Leak(t, dir, minute, storetest.SpanMetrics).ID())
				require.NoError(t, os.WriteFile(filepath.Join(run, "crash.txt"), nil, 0o640))
				for pattern, content := range c.files {
					paths, err := filepath.Glob(filepath.Join(run, pattern))
					require.NoError(t, err)
					require.NotEmpty(t, paths, pattern)
					for _, path := range paths {
						require.NoError(t, os.WriteFile(path, content, 0o640))
					}
				}
			}
			use := measureMemory(t, dir, keepAll, limitMiB)
			assert.Less(t, use.served-base.served, web.ReportMemory/mib)
			if c.named == "" {
				assert.NotContains(t, use.log, `"problems"`, "the files must be read, not refused")
			} else {
				assert.Contains(t, use.log, c.named)
				assert.Contains(t, use.page, c.named)
			}
		})
	}
}

func TestNearTheLimitThePageAndTheBundleAreRefused(t *testing.T) {
	dir, endpoint := t.TempDir(), rig.Endpoint(t)
	c := profiled(t, dir, fmt.Sprintf("%s, http: {endpoint: %q}", assumedLimit(20), endpoint)).Start(t)
	run := awaitSnapshot(t, dir, c, profilestore.TriggerStart, profilestore.Heap)
	for _, path := range []string{"", "report.json", web.BundlePath} {
		resp, err := http.Get("http://" + endpoint + "/" + path)
		require.NoError(t, err)
		body, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		require.Equal(t, http.StatusServiceUnavailable, resp.StatusCode, path)
		assert.Contains(t, string(body), `"bulkhead profiles report"`)
	}
	assert.NotEmpty(t, get(t, "http://"+endpoint+"/"+run.Snapshots[0].Profiles[0].Path), "one file costs next to nothing")
}
