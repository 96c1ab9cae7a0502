// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build linux

package rig

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const protobuf = "application/x-protobuf"

// Sink is an OTLP/HTTP backend that keeps each batch it is sent.
type Sink struct {
	// URL is the endpoint for an otlp_http exporter.
	URL string

	Metrics  Batches[pmetric.Metrics]
	Logs     Batches[plog.Logs]
	Traces   Batches[ptrace.Traces]
	Profiles Batches[pprofile.Profiles]
}

// NewSink starts a sink on loopback.
func NewSink(tb TB) *Sink {
	s := &Sink{}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/metrics", s.Metrics.handler(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics))
	mux.Handle("POST /v1/logs", s.Logs.handler(new(plog.ProtoUnmarshaler).UnmarshalLogs))
	mux.Handle("POST /v1/traces", s.Traces.handler(new(ptrace.ProtoUnmarshaler).UnmarshalTraces))
	mux.Handle("POST /v1development/profiles", s.Profiles.handler(new(pprofile.ProtoUnmarshaler).UnmarshalProfiles))
	server := httptest.NewServer(mux)
	tb.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Batches holds the batches of one signal, oldest first.
type Batches[T any] struct {
	mu   sync.Mutex
	kept []T
}

// All returns the batches so far.
func (b *Batches[T]) All() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.kept)
}

// Drain returns the batches so far, and forgets them.
func (b *Batches[T]) Drain() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept := b.kept
	b.kept = nil
	return kept
}

// Next waits for the oldest batch, returns it and forgets it.
func (b *Batches[T]) Next(tb TB) T {
	tb.Helper()
	Until(tb, "a batch", func() bool { return len(b.All()) > 0 })
	b.mu.Lock()
	defer b.mu.Unlock()
	next := b.kept[0]
	b.kept = slices.Delete(b.kept, 0, 1)
	return next
}

func (b *Batches[T]) handler(decode func([]byte) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var batch T
		body, err := readBody(r)
		if err == nil {
			batch, err = decode(body)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.kept = append(b.kept, batch)
		w.Header().Set("Content-Type", protobuf)
	}
}

func readBody(r *http.Request) ([]byte, error) {
	if r.Header.Get("Content-Encoding") != "gzip" {
		return io.ReadAll(r.Body)
	}
	zr, err := gzip.NewReader(r.Body)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(zr)
}

// SendMetrics posts md to the OTLP/HTTP receiver at endpoint, a host and port.
func SendMetrics(endpoint string, md pmetric.Metrics) error {
	return send(endpoint+"/v1/metrics", md, new(pmetric.ProtoMarshaler).MarshalMetrics)
}

// SendLogs is SendMetrics for logs.
func SendLogs(endpoint string, ld plog.Logs) error {
	return send(endpoint+"/v1/logs", ld, new(plog.ProtoMarshaler).MarshalLogs)
}

// SendTraces is SendMetrics for traces.
func SendTraces(endpoint string, td ptrace.Traces) error {
	return send(endpoint+"/v1/traces", td, new(ptrace.ProtoMarshaler).MarshalTraces)
}

func send[T any](target string, batch T, encode func(T) ([]byte, error)) error {
	body, err := encode(batch)
	if err != nil {
		return err
	}
	resp, err := client.Post("http://"+target, protobuf, bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s: %q", target, resp.Status, answer)
	}
	return err
}
