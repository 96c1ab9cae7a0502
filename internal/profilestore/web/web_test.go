// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package web

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/bundle"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func ask(dir, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	Handler(Directory(dir)).ServeHTTP(w, httptest.NewRequest(method, "http://localhost:1778"+target, http.NoBody))
	return w
}

func TestThePageLeadsToProfilesAndTheBundle(t *testing.T) {
	dir := t.TempDir()
	older := storetest.Leak(t, dir, 0, storetest.Decoded)
	storetest.Leak(t, dir, 1, storetest.SpanMetrics)

	page := ask(dir, http.MethodGet, "/")
	assert.Contains(t, page.Body.String(), "The span_metrics connector grew")
	assert.Contains(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'")
	assert.NotContains(t, page.Body.String(), dir)
	links := regexp.MustCompile(`http://localhost:1778(/\S+?\.pb\.gz)`).FindAllStringSubmatch(page.Body.String(), -1)
	require.NotEmpty(t, links)
	for _, link := range links {
		_, err := profile.Parse(ask(dir, http.MethodGet, link[1]).Body)
		require.NoError(t, err)
	}

	b, err := bundle.Open(ask(dir, http.MethodGet, "/bundle.tar.gz?run="+older.ID()).Body)
	require.NoError(t, err)
	defer b.Close()
	ids, err := b.Store.RunIDs()
	require.NoError(t, err)
	assert.Equal(t, []string{older.ID()}, ids)
}

func TestNothingElseIsServed(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "store")
	id := storetest.Leak(t, dir, 0, storetest.SpanMetrics).ID()
	for _, name := range []string{"secret", "store/secret", "store/" + id + "/secret"} {
		require.NoError(t, os.WriteFile(filepath.Join(parent, name), []byte("private"), 0o600))
	}
	require.NoError(t, os.Symlink(filepath.Join(parent, "secret"), filepath.Join(dir, id, "crash.txt")))

	for _, target := range []string{"/secret", "/" + id + "/secret", "/" + id + "/crash.txt", "/" + id + "/", "/%2e%2e/secret", "/" + id + "/..%2f..%2fsecret", "/?run=none"} {
		assert.Equal(t, http.StatusNotFound, ask(dir, http.MethodGet, target).Code, target)
	}
	assert.NotContains(t, ask(dir, http.MethodGet, "/").Body.String(), "private")
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		assert.Equal(t, http.StatusMethodNotAllowed, ask(dir, method, "/"+id+"/run.json").Code)
	}
	assert.Equal(t, http.StatusServiceUnavailable, ask(filepath.Join(parent, "gone"), http.MethodGet, "/").Code)
}

func TestAReportIsBoundedAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	for minute := range maxRuns + 2 {
		storetest.Start(t, dir, minute).Kill()
	}
	body := ask(dir, http.MethodGet, "/report.json").Body.String()
	assert.Equal(t, maxRuns, strings.Count(body, `"outcome"`))
	assert.Contains(t, body, "2 in all, are left out")
}

func TestARefusalPointsToWhatStillWorks(t *testing.T) {
	dir := t.TempDir()
	storetest.Leak(t, dir, 0, storetest.SpanMetrics)
	within := func(headroom int64, target string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		HandlerWithin(Directory(dir), func() int64 { return headroom }).ServeHTTP(w, httptest.NewRequest(http.MethodGet, target, http.NoBody))
		return w
	}
	assert.Equal(t, http.StatusOK, within(ReportMemory, "/").Code)
	page := within(ReportMemory-1, "/")
	assert.Equal(t, http.StatusServiceUnavailable, page.Code)
	assert.Contains(t, page.Body.String(), "on this URL")

	assert.Equal(t, http.StatusOK, within(BundleMemory, "/"+BundlePath).Code)
	packed := within(BundleMemory-1, "/"+BundlePath)
	assert.Equal(t, http.StatusServiceUnavailable, packed.Code)
	assert.Contains(t, packed.Body.String(), "on the snapshot directory")
}
