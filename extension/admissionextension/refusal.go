// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// refusal is the answer to a request that is not admitted.
type refusal struct {
	message string
	// retryAfter is zero if a retry cannot succeed.
	retryAfter time.Duration
}

func newRefusal(d *policy.Door, reason policy.Reason) *refusal {
	if reason == policy.TooLarge {
		return &refusal{message: fmt.Sprintf(
			"admission: this request can never fit, as decoding it would take over %d MiB of the collector's memory; send smaller batches",
			d.MaxCost()/mib)}
	}
	// The jitter keeps clients that were refused together from coming back together.
	delay := d.RetryDelay()
	return &refusal{
		message:    fmt.Sprintf("admission: the collector has no room for this request now (%s); retry later", reason),
		retryAfter: delay + rand.N(2*delay),
	}
}

func (r *refusal) Error() string { return r.message }

// GRPCStatus follows OTLP, whose clients retry Unavailable, and never ResourceExhausted without RetryInfo.
func (r *refusal) GRPCStatus() *status.Status {
	if r.retryAfter == 0 {
		return status.New(codes.ResourceExhausted, r.message)
	}
	plain := status.New(codes.Unavailable, r.message)
	detailed, err := plain.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.retryAfter)})
	if err != nil {
		return plain
	}
	return detailed
}

// writeHTTP answers with a Status in the request's own encoding, as OTLP/HTTP specifies.
func (r *refusal) writeHTTP(w http.ResponseWriter, request *http.Request) {
	contentType := "application/json"
	marshal := protojson.Marshal
	if strings.HasPrefix(request.Header.Get("Content-Type"), "application/x-protobuf") {
		contentType = "application/x-protobuf"
		marshal = proto.Marshal
	}
	w.Header().Set("Content-Type", contentType)
	if r.retryAfter == 0 {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	} else {
		w.Header().Set("Retry-After", strconv.Itoa(int(r.retryAfter/time.Second)))
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	// The status code says all that a client needs, so a failure here changes nothing.
	body, _ := marshal(r.GRPCStatus().Proto())
	_, _ = w.Write(body)
}
