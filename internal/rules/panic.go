// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import (
	"fmt"
	"runtime/debug"
	"time"

	"go.uber.org/zap"
)

// A panicError is a recovered panic.
type panicError struct {
	message string
	stack   []byte
}

// newPanicError must be called by the deferred function that has recovered the value, while the stack still shows the cause.
func newPanicError(what string, recovered any) *panicError {
	return &panicError{message: panicMessage(what, recovered), stack: debug.Stack()}
}

func panicMessage(what string, recovered any) string {
	return clip(fmt.Sprintf("%s panicked: %v", what, recovered), maxErrorBytes)
}

func (p *panicError) Error() string { return p.message }

// recoverTo, when it is deferred, makes a panic an error that includes the stack. It is for work that has no logger.
func recoverTo(err *error, what string) {
	if r := recover(); r != nil {
		p := newPanicError(what, r)
		*err = fmt.Errorf("%w\n%s", p, p.stack)
	}
}

// OnStatus sets the function that gets the first of a run of panics, and gets nil once a batch
// passes a minute after the last of them. It must be called before the first batch.
func (s *Sorter[B]) OnStatus(report func(error)) { s.reporter.status = report }

// reportPanic logs and reports only the first of a run of panics.
func (r *reporter) reportPanic(p *panicError, effect string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastPanic = time.Now()
	if !r.panicking.Swap(true) {
		r.Logger.Error("Recovered from a panic; further ones are not logged until a minute passes without any",
			zap.String("panic", p.message), zap.String("effect", effect), zap.ByteString("stack", p.stack))
		r.status(p)
	}
}

// reportNoPanic ends a run of panics, if the last is long enough ago.
func (r *reporter) reportNoPanic() {
	if !r.panicking.Load() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.lastPanic) >= logWindow && r.panicking.Swap(false) {
		r.status(nil)
	}
}
