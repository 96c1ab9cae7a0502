// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package postmortem

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/bulkhead-otel/bulkhead/internal/e2e/rig"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// choosyBackend is an OTLP/HTTP backend for profiles whose status the test decides.
type choosyBackend struct {
	url      string
	mu       sync.Mutex
	accepted map[fileKey]int
}

// newChoosyBackend calls answer for one request at a time.
func newChoosyBackend(t *testing.T, answer func(pprofile.Profiles) int) *choosyBackend {
	b := &choosyBackend{accepted: map[fileKey]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			// Tests kill collectors, and a kill may cut a request short.
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		batch, err := readProfiles(bytes.NewReader(body))
		if !assert.NoError(t, err) {
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		code := answer(batch)
		if code == http.StatusOK {
			b.accepted[keyOf(batch)]++
		}
		w.WriteHeader(code)
	}))
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func readProfiles(zipped io.Reader) (pprofile.Profiles, error) {
	body, err := gzip.NewReader(zipped)
	if err != nil {
		return pprofile.Profiles{}, err
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return pprofile.Profiles{}, err
	}
	return new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(data)
}

// requests returns the number of accepted requests for each file of a run.
func (b *choosyBackend) requests(runID string) map[fileKey]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	requests := maps.Clone(b.accepted)
	maps.DeleteFunc(requests, func(key fileKey, _ int) bool { return key.run != runID })
	return requests
}

// startExamples runs both examples, with the edge's receiver on dir and a backend for every service.
func startExamples(t *testing.T, dir string, backend *choosyBackend) *rig.Collector {
	grpc := rig.Endpoint(t)
	gatewayExample(t, grpc, rig.Endpoint(t), backend.url, backend.url).Start(t)
	return rig.Setup{
		Config: rig.Example(t, "profiles-edge.yaml"), Args: []string{profilesGate},
		Overlay: fmt.Sprintf("receivers: {selfprofiler: {directory: %q, poll_interval: 100ms}}\nexporters: {otlp_grpc: {endpoint: %q}}", dir, grpc),
	}.Start(t)
}

// takeSnapshots adds snapshots of two files each.
func takeSnapshots(run *storetest.Run, count int) {
	samples := []storetest.Sample{{Stack: storetest.SpanMetrics, Value: 1}}
	for range count {
		run.Take(profilestore.TriggerInterval, storetest.Moment{Heap: samples, Goroutines: samples})
	}
}

func awaitNothingPending(t *testing.T, edge *rig.Collector) {
	rig.Until(t, "the receiver to have nothing left", func() bool {
		pending := edge.Telemetry().Select("otelcol_selfprofiler_receiver_pending_snapshots")
		return len(pending) == 1 && pending.Sum() == 0
	})
}

func TestTheExamplesLoseNoProfileToABackendsTrouble(t *testing.T) {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusUnauthorized, http.StatusBadRequest} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			run := storetest.Start(t, dir, 0)
			takeSnapshots(run, 16)
			run.Kill()
			var began time.Time
			backend := newChoosyBackend(t, func(pprofile.Profiles) int {
				if began.IsZero() {
					began = time.Now()
				}
				if time.Since(began) < 4*time.Second {
					return code
				}
				return http.StatusOK
			})
			awaitNothingPending(t, startExamples(t, dir, backend))

			requests := backend.requests(run.ID())
			require.Len(t, requests, 32)
			for key, count := range requests {
				assert.Equal(t, 1, count, key)
			}
		})
	}
}

func TestRefusedProfilesHoldUpNoOthers(t *testing.T) {
	dir := t.TempDir()
	tooOld := storetest.Start(t, dir, 0)
	takeSnapshots(tooOld, 16)
	tooOld.Kill()
	live := storetest.Start(t, dir, 30)
	takeSnapshots(live, 4)
	var alwaysFails fileKey
	backend := newChoosyBackend(t, func(batch pprofile.Profiles) int {
		key := keyOf(batch)
		if key.run == tooOld.ID() {
			return http.StatusBadRequest
		}
		if alwaysFails.run == "" {
			alwaysFails = key
		}
		if key == alwaysFails {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})
	edge := startExamples(t, dir, backend)
	rig.Until(t, "all of the live run's files but one", func() bool { return len(backend.requests(live.ID())) == 7 })

	// Each file that arrives shows that the backend works, which is what lets the receiver give others up.
	rig.Until(t, "the old backlog to be given up", func() bool {
		takeSnapshots(live, 1)
		return edge.Telemetry().Select("otelcol_selfprofiler_receiver_skipped_files").Sum() == 32
	})
}
