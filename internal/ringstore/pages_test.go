// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
)

// pages.go repeats bbolt's private layout of a file. Here the real bbolt writes each form that the
// layout has, and all that we read from the bytes must equal what bbolt reports through its API.
func TestThePageLayoutIsThatOfTheRealBbolt(t *testing.T) {
	for _, c := range []struct {
		name                         string
		pageSize, records, valueSize int
		// freedBytes is the size of a value that is written and deleted again.
		freedBytes int
		hasForm    func(stats bbolt.BucketStats, freePages int) bool
	}{
		{"an inline bucket", 4096, 2, 10, 0, func(s bbolt.BucketStats, _ int) bool { return s.InlineBucketN == 1 }},
		{"branches of branches", minPageSize, 3000, 100, 0, func(s bbolt.BucketStats, _ int) bool { return s.Depth >= 3 }},
		{"overflow pages", 4096, 20, 10000, 0, func(s bbolt.BucketStats, _ int) bool { return s.LeafOverflowN > 0 }},
		{"the largest pages", maxPageSize, 1000, 200, 0, func(s bbolt.BucketStats, _ int) bool { return s.BranchPageN > 0 }},
		{"a freelist too long for its header", minPageSize, 10, 200, 65 << 20, func(_ bbolt.BucketStats, free int) bool { return free > 0xFFFF }},
	} {
		t.Run(c.name, func(t *testing.T) {
			db, err := bbolt.Open(tempPath(t), 0o600, &bbolt.Options{PageSize: c.pageSize, NoSync: true})
			require.NoError(t, err)
			defer db.Close()
			update := func(change func(*bbolt.Bucket) error) {
				require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
					bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
					require.NoError(t, err)
					return change(bucket)
				}))
			}
			update(func(b *bbolt.Bucket) error { return b.Put([]byte("freed"), make([]byte, c.freedBytes)) })
			update(func(b *bbolt.Bucket) error { return b.Delete([]byte("freed")) })
			update(func(b *bbolt.Bucket) error {
				for i := range c.records {
					require.NoError(t, b.Put(fmt.Append(nil, "key-", i), bytes.Repeat([]byte{byte(i)}, c.valueSize)))
				}
				return b.SetSequence(77)
			})

			require.NoError(t, db.View(func(tx *bbolt.Tx) error {
				freePages := requireSameAsBbolt(t, tx)
				assert.True(t, c.hasForm(tx.Bucket([]byte(bucketName)).Stats(), freePages), "bbolt did not write the form that this case is for")
				return nil
			}))
		})
	}
}

func requireSameAsBbolt(t *testing.T, tx *bbolt.Tx) (freePages int) {
	raw, err := os.ReadFile(tx.DB().Path())
	require.NoError(t, err)
	file := &source{ReaderAt: bytes.NewReader(raw), size: uint64(len(raw))}

	m, valid := newestMeta(file)
	require.Equal(t, 2, valid)
	require.EqualValues(t, tx.ID(), m.txid)
	require.EqualValues(t, tx.DB().Info().PageSize, m.pageSize)
	require.EqualValues(t, tx.Size(), m.pages*m.pageSize)
	require.EqualValues(t, tx.Cursor().Bucket().Root(), m.root)

	p := &parser{walker: newWalker(file, m)}
	buckets, _ := p.readRoot()
	require.Len(t, buckets, 1)
	bucket := tx.Bucket(buckets[0].key)
	require.NotNil(t, bucket)
	var want, got [][]byte
	require.NoError(t, bucket.ForEach(func(key, value []byte) error {
		want = append(want, key, value)
		return nil
	}))
	sequence := p.walkBucket(buckets[0], func(e element) { got = append(got, bytes.Clone(e.key), bytes.Clone(e.value)) })
	require.NoError(t, p.damage)
	require.Equal(t, bucket.Sequence(), sequence)
	require.Equal(t, want, got)

	kinds := map[uint16]string{branchPage: "branch", leafPage: "leaf", metaPage: "meta", freelistPage: "freelist"}
	for id := uint64(0); id < m.pages; id++ {
		info, err := tx.Page(int(id))
		require.NoError(t, err)
		if info.Type == "free" {
			require.Equal(t, free, p.use[id], "page %d", id)
			freePages++
			continue
		}
		page := raw[id*m.pageSize:]
		require.Equal(t, id, pageID(page))
		require.Equal(t, info.Type, kinds[pageKind(page)], "page %d", id)
		require.EqualValues(t, info.Count, pageCount(page))
		require.EqualValues(t, info.OverflowCount, pageOverflow(page))
		require.True(t, info.Type == "meta" || p.use[id] == visited, "page %d", id)
		id += uint64(info.OverflowCount)
	}
	return freePages
}
