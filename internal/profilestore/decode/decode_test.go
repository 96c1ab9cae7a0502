// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package decode

import (
	"bytes"
	"compress/gzip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

func TestABadFileIsRefusedWithItsReason(t *testing.T) {
	zip := func(data []byte) []byte {
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, err := w.Write(data)
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return out.Bytes()
	}
	var good, mismatched bytes.Buffer
	p := storetest.Heap(storetest.Sample{Stack: storetest.Decoded, Value: 1})
	require.NoError(t, p.Write(&good))
	p.Sample[0].Value = []int64{1, 2}
	require.NoError(t, p.Write(&mismatched))

	for reason, data := range map[string][]byte{
		"the file is empty":     nil,
		"the file is cut short": good.Bytes()[:good.Len()-3],
		"invalid header":        []byte("this is not gzipped"),
		"unpacks to over 16":    zip(make([]byte, maxBytes+1)),
		"sample has 2 values":   mismatched.Bytes(),
	} {
		_, err := parse(bytes.NewReader(data))
		require.ErrorContains(t, err, reason)
	}
}
