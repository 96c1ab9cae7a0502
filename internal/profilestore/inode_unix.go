// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

//go:build unix

package profilestore

import (
	"io/fs"
	"syscall"
)

func inode(info fs.FileInfo) uint64 {
	if st, ok := info.Sys().(*syscall.Stat_t); ok {
		return st.Ino
	}
	return 0
}
