// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"errors"
	"slices"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// A failure is the error of one output, and the part that it was offered.
type failure[B rules.Batch] struct {
	err  error
	part B
}

// combine returns one error for all the outputs that failed. It is permanent only if
// each of them is: the sender would otherwise drop data that a retry can deliver.
func combine[B rules.Batch](failures []failure[B]) error {
	retryable := slices.ContainsFunc(failures, func(f failure[B]) bool { return !consumererror.IsPermanent(f.err) })
	var (
		errs    []error
		refused []failure[plog.Logs]
	)
	for _, f := range failures {
		if retryable && consumererror.IsPermanent(f.err) {
			f.err = errors.New(f.err.Error()) // Only its text stays, or the joined error would count as permanent.
		} else if logs, ok := any(f).(failure[plog.Logs]); ok && retryable {
			refused = append(refused, logs)
		}
		errs = append(errs, f.err)
	}
	if len(refused) > 0 {
		return &refusedLogs{error: errors.Join(errs...), failures: refused}
	}
	return errors.Join(errs...)
}

// refusedLogs tells a receiver with retry_on_failure which records to send again. Only receivers of logs have that
// setting. Without this error, one would send the incoming batch again, from which the records have been moved out.
type refusedLogs struct {
	error
	failures []failure[plog.Logs]
}

func (r *refusedLogs) Unwrap() error { return r.error }

// As copies the refused records into one batch. That work is done only for a caller that asks for them.
func (r *refusedLogs) As(target any) bool {
	wanted, ok := target.(*consumererror.Logs)
	if !ok {
		return false
	}
	all := plog.NewLogs()
	for _, f := range r.failures {
		if partial, ok := errors.AsType[consumererror.Logs](f.err); ok {
			f.part = partial.Data()
		}
		for _, resource := range f.part.ResourceLogs().All() {
			resource.CopyTo(all.ResourceLogs().AppendEmpty())
		}
	}
	return errors.As(consumererror.NewLogs(r.error, all), wanted)
}
