// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import "io/fs"

func inode(fs.FileInfo) uint64 { return 0 }
