// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"bytes"
	"os"
)

// openFile is a kernel file that is read again and again, without allocating.
type openFile struct {
	file   *os.File
	buffer []byte
}

// open returns a file that reads as empty if it cannot be opened.
func open(path string, size int) openFile {
	f, err := os.Open(path)
	if err != nil {
		return openFile{}
	}
	return openFile{f, make([]byte, size)}
}

// read is valid until the next read.
func (f openFile) read() []byte {
	if f.file == nil {
		return nil
	}
	return f.buffer[:readFromStart(f.file, f.buffer)]
}

func (f openFile) close() {
	if f.file != nil {
		_ = f.file.Close()
	}
}

// leadingNumber is the number at the start of text, after any blanks.
func leadingNumber(text []byte) int64 {
	var n int64
	for _, c := range bytes.TrimLeft(text, " \t") {
		if c < '0' || c > '9' {
			break
		}
		n = n*10 + int64(c-'0')
	}
	return n
}

// numberAfter is the number on the line that starts with key, or 0.
func numberAfter(text []byte, key string) int64 {
	for line := range bytes.Lines(text) {
		if len(line) > len(key) && string(line[:len(key)]) == key {
			return leadingNumber(line[len(key):])
		}
	}
	return 0
}
