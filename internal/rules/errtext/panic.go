// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package errtext

import (
	"fmt"
	"runtime/debug"
)

// Panic is a recovered panic.
type Panic struct {
	Message string
	Stack   []byte
}

// NewPanic must be called by the deferred function that recovered the value, while the stack still shows the cause.
func NewPanic(what string, recovered any) *Panic {
	return &Panic{Message: PanicMessage(what, recovered), Stack: debug.Stack()}
}

// PanicMessage describes a panic without its stack.
func PanicMessage(what string, recovered any) string {
	return Clip(fmt.Sprintf("%s panicked: %v", what, recovered), MaxQuoteBytes)
}

func (p *Panic) Error() string { return p.Message }

// Recover must be deferred. It turns a panic into an error that includes the stack, for work that has no logger.
func Recover(err *error, what string) {
	if r := recover(); r != nil {
		p := NewPanic(what, r)
		*err = fmt.Errorf("%w\n%s", p, p.Stack)
	}
}
