// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// namedSenders bounds the senders that the telemetry and the log name.
const namedSenders = 10

func mostRefused(d *policy.Door) []policy.SenderRefusals { return d.MostRefused(namedSenders) }

// observe registers the metrics. All are read from the door when they are collected, so they cost a request nothing.
func (a *admission) observe() error {
	t := a.telemetry
	instance := metric.WithAttributes(attribute.String("extension", a.set.ID.String()))
	label := func(key, value string) metric.ObserveOption {
		return metric.WithAttributes(attribute.String(key, value))
	}
	stats := func() policy.Stats { return withDoor(a.door, (*policy.Door).Stats) }
	single := func(value func(policy.Stats) int64) metric.Int64Callback {
		return func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(value(stats()), instance)
			return nil
		}
	}
	return errors.Join(
		t.RegisterAdmissionAdmittedCallback(single(func(s policy.Stats) int64 { return s.Admitted })),
		t.RegisterAdmissionBudgetCallback(single(func(s policy.Stats) int64 { return s.Budget })),
		t.RegisterAdmissionCeilingCallback(single(func(s policy.Stats) int64 { return s.Ceiling })),
		t.RegisterAdmissionForcedGcsCallback(single(func(s policy.Stats) int64 { return s.Collections })),
		t.RegisterAdmissionWaitingCallback(single(func(s policy.Stats) int64 { return int64(s.Waiting) })),
		t.RegisterAdmissionWaitsCallback(single(func(s policy.Stats) int64 { return s.Waits })),
		t.RegisterAdmissionClosedCallback(single(func(s policy.Stats) int64 {
			if s.Closed {
				return 1
			}
			return 0
		})),
		t.RegisterAdmissionWaitTimeCallback(func(_ context.Context, o metric.Float64Observer) error {
			o.Observe(stats().WaitTime.Seconds(), instance)
			return nil
		}),
		t.RegisterAdmissionInFlightCallback(func(_ context.Context, o metric.Int64Observer) error {
			for stage, bytes := range stats().InFlight {
				o.Observe(bytes, instance, label("stage", policy.Stage(stage).String()))
			}
			return nil
		}),
		t.RegisterAdmissionRefusedCallback(func(_ context.Context, o metric.Int64Observer) error {
			refused := stats().Refused
			// A series that begins at 0 lets increase() see the first refusal.
			for _, reason := range policy.Reasons() {
				o.Observe(refused[reason], instance, label("reason", string(reason)))
			}
			return nil
		}),
		t.RegisterAdmissionSenderRefusedCallback(func(_ context.Context, o metric.Int64Observer) error {
			for _, s := range withDoor(a.door, mostRefused) {
				o.Observe(s.Refused, instance, label("sender", s.Sender))
			}
			return nil
		}),
	)
}
