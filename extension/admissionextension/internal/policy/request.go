// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package policy

import "time"

// Reason says why a request was refused.
type Reason string

// The reasons, as they appear in telemetry.
const (
	// Busy means that other requests held the budget for as long as this one could wait.
	Busy Reason = "busy"
	// LineFull means that too many requests were waiting already.
	LineFull Reason = "line_full"
	// Memory means that the rest of the collector holds too much of the heap.
	Memory Reason = "memory"
	// SlowUpload means that the body took too long to arrive while others waited.
	SlowUpload Reason = "slow_upload"
	// TooLarge means that the request would not fit in an empty collector. It is the only permanent reason.
	TooLarge Reason = "too_large"
	// ClientGone means that the client left before its request was served.
	ClientGone Reason = "client_gone"
	// Shutdown means that the collector is stopping or reloading.
	Shutdown Reason = "shutdown"
)

// Reasons lists every Reason.
func Reasons() []Reason {
	return []Reason{Busy, LineFull, Memory, SlowUpload, TooLarge, ClientGone, Shutdown}
}

// Listener hears of decisions that a Door makes later than the call that asked for them.
// Its methods must not block, and must not call the Door.
type Listener interface {
	// WaitEnded says that the request has been admitted or refused.
	WaitEnded()
	// UploadRefused says that the reading of the request's body must be interrupted.
	UploadRefused()
}

// Request is one request, or one message of a stream. The caller fills in the exported fields.
type Request struct {
	Listener Listener
	// Sender names the client, or the group of clients, that the request counts against.
	Sender string
	// MaxWait bounds the time in both lines together.
	MaxWait time.Duration
	// Stream marks a message of a long-lived stream. Refusing it would end the stream, so it waits for as long as it takes.
	Stream bool
	// Buffer is how much of the body the server may take in before the request is admitted.
	Buffer int64
	// HasWindow marks a request that may hold a decompressor with a large window while it waits.
	HasWindow bool

	sender  *sender
	refusal Reason
	// held is what the request has, and wanted what it waits for. Either may be empty.
	held, wanted claim
	// inHeap is how much of the held claim is taken to be real memory, and not only reserved.
	inHeap int64
	// since is when the present wait, upload or processing began.
	since  time.Time
	waited time.Duration
}

// claim is a number of bytes in one pool.
type claim struct {
	pool  *pool
	bytes int64
}

// Waiting reports whether the request stands in a line.
func (r *Request) Waiting() bool { return r.wanted.pool != nil }

// Refusal is empty unless the request has been refused.
func (r *Request) Refusal() Reason { return r.refusal }

// Waited is the time that the request has spent in lines that it has left.
func (r *Request) Waited() time.Duration { return r.waited }

func (r *Request) hold(c claim, inHeap int64) {
	r.release()
	r.held = c
	r.inHeap = inHeap
	c.pool.used += c.bytes
	c.pool.inHeap += inHeap
	r.sender.held[c.pool.stage] += c.bytes
}

func (r *Request) release() {
	p := r.held.pool
	if p == nil {
		return
	}
	p.used -= r.held.bytes
	p.inHeap -= r.inHeap
	r.sender.held[p.stage] -= r.held.bytes
	r.held = claim{}
	r.inHeap = 0
}
