// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package cappedprocessreceiver

import (
	"fmt"
	"runtime/debug"
)

// panicError is a panic that was recovered.
type panicError struct {
	cause string
	stack []byte
}

func (e *panicError) Error() string { return "panic: " + e.cause }

// catchPanic returns the error of f, or a *panicError if f panics.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &panicError{cause: fmt.Sprint(cause), stack: debug.Stack()}
		}
	}()
	return f()
}
