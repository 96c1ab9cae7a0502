// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"net/http"
	"reflect"
)

// mayHaveLargeWindow reports whether reading a body of unknown length may take megabytes,
// as zstd and lz4 do, however little of it has arrived. gzip takes 32 KiB.
//
// confighttp removes Content-Encoding before any middleware runs, so only the type of its
// reader tells. If confighttp changes, gzip is taken for zstd. That is safe, but lets fewer
// bodies arrive at once, and TestOnlyBodiesThatMayNeedAWindowAreChargedForOne fails.
func mayHaveLargeWindow(r *http.Request) bool {
	decompressor := readerIn(readerIn(reflect.ValueOf(r.Body), "r"), "inner")
	if !decompressor.IsValid() {
		// An uncompressed body has no length only if it is sent in chunks.
		return len(r.TransferEncoding) == 0
	}
	return decompressor.Type().String() != "*gzip.Reader"
}

// readerIn returns what a wrapper holds in a field of an interface type, or the zero Value.
func readerIn(wrapper reflect.Value, field string) reflect.Value {
	wrapper = reflect.Indirect(wrapper)
	if wrapper.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	inner := wrapper.FieldByName(field)
	if inner.Kind() != reflect.Interface {
		return reflect.Value{}
	}
	return inner.Elem()
}
