// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package profilestore

import (
	"bytes"
	"io"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// rereadCounter counts the bytes that are read again, which takes ReadAt.
type rereadCounter struct {
	fstest.MapFS
	bytes int
}

func (c *rereadCounter) Open(name string) (fs.File, error) {
	f, err := c.MapFS.Open(name)
	if err != nil || !strings.HasSuffix(name, profileSuffix) {
		return f, err
	}
	return rereadFile{f, c}, nil
}

type rereadFile struct {
	fs.File
	counter *rereadCounter
}

func (f rereadFile) ReadAt(data []byte, offset int64) (int, error) {
	n, err := f.File.(io.ReaderAt).ReadAt(data, offset)
	f.counter.bytes += n
	return n, err
}

func TestExportReadsAProfileOfOrdinarySizeOnce(t *testing.T) {
	for size, wantReread := range map[int]int{0: 0, 60_000: 0, 1 << 20: 0, 1<<20 + 7: 7} {
		id := NewRunID(epoch)
		name := id + "/" + snapshotName(epoch, 1, TriggerStart) + ".heap" + profileSuffix
		content := bytes.Repeat([]byte("abc"), size)[:size]
		source := &rereadCounter{MapFS: fstest.MapFS{name: {Data: content}}}
		copied := memoryCopy{t, fstest.MapFS{}}
		require.NoError(t, FromFS(source).Export(id, copied))
		require.Contains(t, copied.files, name)
		assert.True(t, bytes.Equal(content, copied.files[name].Data), "size %d", size)
		assert.Equal(t, wantReread, source.bytes, "size %d", size)
	}
}
