// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

// Package web serves a store over HTTP, read-only.
//
//	/                 the report as a page
//	/report.json      the same as JSON
//	/bundle.tar.gz    the evidence
//	/RUN/FILE         one file, as go tool pprof takes it
//
// The first three take ?run=ID.
package web

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/bundle"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/text"
)

// BundlePath is the route of the bundle.
const BundlePath = "bundle.tar.gz"

const (
	// maxRuns and maxReportBytes bound the work for one report.
	maxRuns        = 50
	maxReportBytes = 4 << 20
	// stallTimeout frees the handler from a client that has stopped reading.
	stallTimeout = 30 * time.Second
)

// What a report and a bundle may add to the memory of a process, whatever the
// store holds. A real store takes far less.
const (
	ReportMemory = 64 << 20
	BundleMemory = 16 << 20
)

// These bound the requests that run at once. They are global, since requests that
// wait for a stalled disk would otherwise pile up with each reload of the collector.
var (
	reportSlots = make(semaphore, 1)
	bundleSlots = make(semaphore, 1)
	fileSlots   = make(semaphore, 8)
)

// Opener opens the store for one request, which closes it.
type Opener func() (*profilestore.Store, error)

// Directory opens a store on this host, which may be deleted and made anew between requests.
func Directory(dir string) Opener {
	return func() (*profilestore.Store, error) { return profilestore.Open(dir) }
}

// Handler serves the store, and nothing else. A process builds one report and one bundle at a time.
func Handler(open Opener) http.Handler {
	return HandlerWithin(open, func() int64 { return math.MaxInt64 })
}

// HandlerWithin is Handler for a process that has a memory limit. headroom tells how
// many more bytes it may use. A report or a bundle that may not fit gets a 503.
func HandlerWithin(open Opener, headroom func() int64) http.Handler {
	reports := route{open, headroom, reportSlots, ReportMemory, serveReport}
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", reports)
	mux.Handle("GET /report.json", reports)
	mux.Handle("GET /"+BundlePath, route{open, headroom, bundleSlots, BundleMemory, serveBundle})
	mux.Handle("GET /{run}/{file}", route{open, headroom, fileSlots, 0, serveFile})
	return mux
}

type semaphore chan struct{}

type route struct {
	open     Opener
	headroom func() int64
	slots    semaphore
	// memory is the headroom that serve needs.
	memory int64
	serve  func(http.ResponseWriter, *http.Request, *profilestore.Store) error
}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case rt.slots <- struct{}{}:
		defer func() { <-rt.slots }()
	case <-r.Context().Done():
		return
	}
	w.Header().Set("Content-Security-Policy", report.ContentSecurityPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if headroom := max(rt.headroom(), 0); headroom < rt.memory {
		http.Error(w, refusal(headroom, rt.memory), http.StatusServiceUnavailable)
		return
	}
	store, err := rt.open()
	if err != nil {
		http.Error(w, "The snapshot directory cannot be read: "+text.Printable(err.Error()), http.StatusServiceUnavailable)
		return
	}
	defer store.Close()
	err = rt.serve(deadlineWriter{w}, r, store)
	switch {
	case errors.Is(err, report.ErrNoSuchRun), errors.Is(err, fs.ErrNotExist):
		http.Error(w, text.Printable(err.Error()), http.StatusNotFound)
	case err != nil:
		http.Error(w, text.Printable(err.Error()), http.StatusInternalServerError)
	}
}

// refusal says why a request is refused, and how else to get the report.
func refusal(headroom, needed int64) string {
	message := fmt.Sprintf("The collector is too near its memory limit: it has %s to spare, and this may take %s. ", text.Bytes(headroom), text.Bytes(needed))
	if headroom >= BundleMemory {
		return message + `Run "bulkhead profiles report" on this URL, which does the work on your machine.`
	}
	return message + `Run "bulkhead profiles report" or "bulkhead profiles serve" on the snapshot directory, outside the collector's container.`
}

// deadlineWriter gives each write its own deadline, so that a large bundle outlasts the
// server's write timeout for as long as the client keeps reading.
type deadlineWriter struct{ http.ResponseWriter }

func (d deadlineWriter) Write(data []byte) (int, error) {
	_ = http.NewResponseController(d.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout)) // Not every server has deadlines.
	return d.ResponseWriter.Write(data)
}

// abortOn breaks the connection, which is the only way to tell a client that a started answer is incomplete.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

func serveReport(w http.ResponseWriter, r *http.Request, store *profilestore.Store) error {
	ids, err := report.Find(store, r.URL.Query().Get("run"))
	if err != nil {
		return err
	}
	at := report.Location{URL: "http://" + r.Host}
	if r.TLS != nil {
		at.URL = "https://" + r.Host
	}
	limit := report.Limit{Runs: maxRuns, Bytes: maxReportBytes, Hint: "add ?run=ID to see one"}
	built, err := limit.Build(r.Context(), store, ids, at)
	if err != nil {
		return err
	}
	if r.URL.Path == "/" {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		abortOn(built.WriteHTML(w, BundlePath))
	} else {
		w.Header().Set("Content-Type", "application/json")
		abortOn(built.WriteJSON(w))
	}
	return nil
}

func serveBundle(w http.ResponseWriter, r *http.Request, store *profilestore.Store) error {
	ids, err := report.Find(store, r.URL.Query().Get("run"))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/gzip")
	w.Header().Set("Content-Disposition", `attachment; filename="`+BundlePath+`"`)
	if r.Method != http.MethodHead {
		// The report names the unreadable files.
		abortOn(bundle.Write(w, store, ids, func(profilestore.Problem) {}))
	}
	return nil
}

func serveFile(w http.ResponseWriter, r *http.Request, store *profilestore.Store) error {
	name := r.PathValue("run") + "/" + r.PathValue("file")
	f, err := store.Open(name)
	if errors.Is(err, fs.ErrPermission) {
		return err
	} else if err != nil {
		return fmt.Errorf("%q: %w", name, fs.ErrNotExist) // A link is not one of the store's files.
	}
	defer f.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if strings.HasSuffix(name, ".gz") {
		w.Header().Set("Content-Type", "application/gzip")
	}
	_, err = io.Copy(w, f)
	abortOn(err)
	return nil
}
