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
	"net/http"
	"strings"
	"time"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/bundle"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
)

// BundlePath is the route of the bundle.
const BundlePath = "bundle.tar.gz"

const (
	// maxRuns bounds the work for one report.
	maxRuns = 50
	// stallTimeout frees the handler from a client that has stopped reading.
	stallTimeout = 30 * time.Second
)

// Opener opens the store for one request, which closes it.
type Opener func() (*profilestore.Store, error)

// Directory opens a store on this host, which may be deleted and made anew between requests.
func Directory(dir string) Opener {
	return func() (*profilestore.Store, error) { return profilestore.Open(dir) }
}

// Handler serves the store, and nothing else. As it may run in a collector that
// is short of memory, it builds one report and one bundle at a time.
func Handler(open Opener) http.Handler {
	route := func(serve func(http.ResponseWriter, *http.Request, *profilestore.Store) error) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", report.ContentSecurityPolicy)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			store, err := open()
			if err != nil {
				http.Error(w, "The snapshot directory cannot be read: "+report.Plain(err.Error()), http.StatusServiceUnavailable)
				return
			}
			defer store.Close()
			switch err = serve(patient{w}, r, store); {
			case errors.Is(err, report.ErrNoSuchRun), errors.Is(err, fs.ErrNotExist):
				http.Error(w, report.Plain(err.Error()), http.StatusNotFound)
			case err != nil:
				http.Error(w, report.Plain(err.Error()), http.StatusInternalServerError)
			}
		})
	}
	reports, bundles := make(turn, 1), make(turn, 1)
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", reports.guard(route(serveReport)))
	mux.Handle("GET /report.json", reports.guard(route(serveReport)))
	mux.Handle("GET /"+BundlePath, bundles.guard(route(serveBundle)))
	mux.Handle("GET /{run}/{file}", route(serveFile))
	return mux
}

// turn lets one request in at a time.
type turn chan struct{}

func (t turn) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case t <- struct{}{}:
			defer func() { <-t }()
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}

// patient gives each write its own deadline, so that a large bundle outlasts the
// server's write timeout for as long as the client keeps reading.
type patient struct{ http.ResponseWriter }

func (p patient) Write(data []byte) (int, error) {
	_ = http.NewResponseController(p.ResponseWriter).SetWriteDeadline(time.Now().Add(stallTimeout)) // Not every server has deadlines.
	return p.ResponseWriter.Write(data)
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
	built, err := report.Build(r.Context(), store, ids[:min(len(ids), maxRuns)], at)
	if err != nil {
		return err
	}
	if len(ids) > maxRuns {
		built.Problems = append(built.Problems, report.NewProblem(ids[maxRuns], fmt.Errorf("this and older runs, %d in all, are left out; add ?run=ID to see one", len(ids)-maxRuns)))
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
