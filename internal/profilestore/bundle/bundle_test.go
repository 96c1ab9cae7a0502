// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/report"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore/storetest"
)

// sample is a store with a dead run and a live one.
func sample(t *testing.T) (dir string, packed []byte) {
	dir = t.TempDir()
	storetest.Leak(t, dir, 0, storetest.SpanMetrics)
	storetest.Start(t, dir, 5).Take(profilestore.TriggerStart, storetest.Moment{})
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret.txt"), []byte("not ours"), 0o600))
	store := storetest.Open(t, dir)
	ids, err := store.RunIDs()
	require.NoError(t, err)
	var out bytes.Buffer
	require.NoError(t, Write(&out, store, ids, func(p profilestore.Problem) { t.Error(p) }))
	return dir, out.Bytes()
}

func open(t *testing.T, data []byte) *Bundle {
	b, err := Open(bytes.NewReader(data))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, b.Close()) })
	return b
}

func reportOn(t *testing.T, store *profilestore.Store) string {
	ids, err := store.RunIDs()
	require.NoError(t, err)
	r, err := report.Build(t.Context(), store, ids, report.Location{})
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, r.WriteJSON(&out))
	return out.String()
}

func TestABundleReportsAsItsStoreDoes(t *testing.T) {
	dir, packed := sample(t)
	b := open(t, packed)
	require.NoError(t, b.Damage)
	assert.False(t, b.Foreign)
	assert.Equal(t, reportOn(t, storetest.Open(t, dir)), reportOn(t, b.Store))

	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	plain, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	assert.NotContains(t, string(plain), "not ours")
	assert.Equal(t, reportOn(t, b.Store), reportOn(t, open(t, plain).Store), "some browsers unzip a download")
}

// The fixture is the synthetic bundle of sample, as v0.1.0 wrote it.
func TestFormat1StaysReadable(t *testing.T) {
	packed, err := os.ReadFile("testdata/format1.tar.gz")
	require.NoError(t, err)
	text := reportOn(t, open(t, packed).Store)
	assert.Regexp(t, `(?s)"outcome": "running".*"outcome": "likely_oom".*"component": "spanmetricsconnector".*"growth_bytes": 471859200`, text)
}

func TestATarOfTheDirectoryOpensToo(t *testing.T) {
	parent := t.TempDir()
	storetest.Leak(t, filepath.Join(parent, "var", "profiles"), 0, storetest.SpanMetrics)
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	require.NoError(t, archive.AddFS(os.DirFS(parent)))
	require.NoError(t, archive.Close())

	b := open(t, out.Bytes())
	assert.True(t, b.Foreign)
	assert.Contains(t, reportOn(t, b.Store), "spanmetricsconnector")
}

func TestABundleThatIsCutShortKeepsItsStart(t *testing.T) {
	_, packed := sample(t)
	b := open(t, packed[:len(packed)-40])
	require.ErrorIs(t, b.Damage, io.ErrUnexpectedEOF)
	assert.Contains(t, reportOn(t, b.Store), `"outcome": "running"`)
}

func TestBadBundlesAreRefusedAndLeaveNothing(t *testing.T) {
	const file = "run-20260301T030000.000Z-00000000/trace.csv"
	one := func(header tar.Header, content []byte) []byte {
		var out bytes.Buffer
		zipped := gzip.NewWriter(&out)
		archive := tar.NewWriter(zipped)
		header.Size = max(header.Size, int64(len(content)))
		require.NoError(t, archive.WriteHeader(&header))
		_, err := archive.Write(content)
		require.NoError(t, err)
		require.NoError(t, zipped.Close())
		return out.Bytes()
	}
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	for name, tt := range map[string]struct {
		data []byte
		want string
	}{
		"a parent":         {one(tar.Header{Name: "../" + file}, []byte("x")), "points outside"},
		"an absolute path": {one(tar.Header{Name: filepath.ToSlash(temp) + "/" + file}, []byte("x")), "points outside"},
		"backslashes":      {one(tar.Header{Name: `..\x`}, nil), "points outside"},
		"a symlink":        {one(tar.Header{Name: file, Typeflag: tar.TypeSymlink, Linkname: temp}, nil), "is a link"},
		"a hard link":      {one(tar.Header{Name: file, Typeflag: tar.TypeLink, Linkname: "x"}, nil), "is a link"},
		"a huge entry":     {one(tar.Header{Name: file, Size: 1 << 40}, nil), "larger than 256 MiB"},
		"a bomb":           {one(tar.Header{Name: file}, make([]byte, 24<<20)), "expands to over"},
		"a foreign bomb":   {one(tar.Header{Name: "other"}, make([]byte, 24<<20)), "expands to over"},
		"a newer format":   {one(tar.Header{Name: manifestFile}, []byte(`{"format":2}`)), "needs a newer bulkhead"},
		"text":             {bytes.Repeat([]byte("hello "), 200), "not a bundle"},
		"nothing":          {nil, "the file is empty"},
	} {
		_, err := Open(bytes.NewReader(tt.data))
		require.ErrorContains(t, err, tt.want, name)
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		assert.Empty(t, left, name)
	}
}

func TestProfilesAreStreamedAndOneThatIsTooLargeIsNamed(t *testing.T) {
	dir := t.TempDir()
	id := storetest.Leak(t, dir, 0, storetest.SpanMetrics).ID()
	heaps, err := filepath.Glob(filepath.Join(dir, id, "*.heap.pb.gz"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(heaps[0], maxFileBytes+1))
	require.NoError(t, os.Truncate(heaps[1], 64<<20))

	var before, after runtime.MemStats
	var skipped []profilestore.Problem
	runtime.ReadMemStats(&before)
	require.NoError(t, Write(io.Discard, storetest.Open(t, dir), []string{id}, func(p profilestore.Problem) { skipped = append(skipped, p) }))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
	require.Len(t, skipped, 1)
	assert.EqualError(t, skipped[0], id+"/"+filepath.Base(heaps[0])+": it is larger than 256 MiB")
}
