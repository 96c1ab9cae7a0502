// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package text

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestPrintable(t *testing.T) {
	const input = "naïve 'x' \\ \x1b[2J\r\u202e\xff\n\tend"
	assert.Equal(t, `naïve 'x' \ \x1b[2J\r\u202e`+"\ufffd"+`\n\tend`, Printable(input))
	assert.Equal(t, `naïve 'x' \ \x1b[2J\r\u202e`+"\ufffd\n\tend", PrintableLines(input))
}

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 MiB", 2048: "2 KiB", 3 << 19: "1.5 MiB", -20 << 20: "-20 MiB", 2 << 30: "2048 MiB", 10 << 30: "10.0 GiB",
	} {
		assert.Equal(t, want, Bytes(n))
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0 s", 59600 * time.Millisecond: "1 min", 61 * time.Second: "1 min 1 s",
		200 * time.Minute: "3 h 20 min", 49 * time.Hour: "2 d 1 h",
	} {
		assert.Equal(t, want, Duration(d))
	}
}
