// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"math"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/cost"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
)

// ticket is one request's way through the door. Its holder must call leave.
type ticket struct {
	door    *lockedDoor
	request policy.Request
	decided chan struct{}
	// interrupt ends the reading of the body. It runs under the door's lock, so never after leave.
	interrupt func()

	// allowance and waited are copies from request, for use without the lock.
	allowance int64
	waited    time.Duration
}

func (l *lockedDoor) newTicket(sender string, maxWait time.Duration, interrupt func()) *ticket {
	t := &ticket{door: l, decided: make(chan struct{}, 1), interrupt: interrupt}
	t.request = policy.Request{Listener: t, Sender: sender, MaxWait: maxWait}
	return t
}

// WaitEnded implements policy.Listener.
func (t *ticket) WaitEnded() { notify(t.decided) }

// UploadRefused implements policy.Listener.
func (t *ticket) UploadRefused() { t.interrupt() }

// arrive waits until a body of up to allowance bytes may be read.
func (t *ticket) arrive(ctx context.Context, allowance int64) *refusal {
	return t.await(ctx, func(d *policy.Door, now time.Time) { d.Arrive(now, &t.request, allowance) })
}

// arriveGrowing is arrive for a body of unknown size, whose reader can call grow.
func (t *ticket) arriveGrowing(ctx context.Context) *refusal {
	return t.await(ctx, func(d *policy.Door, now time.Time) { d.Arrive(now, &t.request, d.UsualAllowance()) })
}

// grow asks to read more than the allowance.
func (t *ticket) grow(ctx context.Context, allowance int64) *refusal {
	return t.await(ctx, func(d *policy.Door, now time.Time) { d.Grow(now, &t.request, allowance) })
}

// process waits until body may be decoded.
func (t *ticket) process(ctx context.Context, body mem.BufferSlice) *refusal {
	defer t.door.recoverPanic()
	return t.processAtCost(ctx, int64(body.Len()), cost.Estimate(body))
}

func (t *ticket) processAtCost(ctx context.Context, size, estimate int64) *refusal {
	return t.await(ctx, func(d *policy.Door, now time.Time) { d.Process(now, &t.request, size, estimate) })
}

func (t *ticket) leave() {
	t.door.do(func(d *policy.Door, now time.Time) { d.Leave(now, &t.request) })
}

// await takes one step, and waits for its outcome. It returns nil if the request may go on.
func (t *ticket) await(ctx context.Context, step func(*policy.Door, time.Time)) (refused *refusal) {
	waiting := false
	read := func(d *policy.Door, now time.Time) {
		if ctx.Err() != nil {
			d.Abandon(now, &t.request)
		}
		waiting = t.request.Waiting()
		t.allowance = t.request.Allowance()
		t.waited = t.request.Waited()
		if reason := t.request.Refusal(); reason != "" {
			refused = newRefusal(d, reason)
		}
	}
	t.door.do(func(d *policy.Door, now time.Time) {
		step(d, now)
		read(d, now)
	})
	for waiting && !t.door.isBroken() {
		select {
		case <-t.decided:
		case <-ctx.Done():
		case <-t.door.broken:
		}
		t.door.do(read)
	}
	if t.door.isBroken() {
		t.allowance = math.MaxInt64
	}
	return refused
}
