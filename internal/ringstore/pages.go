// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/fnv"
)

// bbolt's file layout, version 2. It is in the byte order of the machine.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	metaSize         = 64

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketFlag   = 0x01

	minPageSize = 1 << 10
	maxPageSize = 64 << 10
	// A tree of a million records is four pages deep.
	maxDepth = 32
)

var native = binary.NativeEndian

// meta is one of the two pages that say where a transaction's tree begins.
type meta struct {
	pageSize, root, freelist, pages, txid uint64
}

func readMeta(file []byte, offset uint64) (meta, bool) {
	if uint64(len(file)) < offset+pageHeaderSize+metaSize {
		return meta{}, false
	}
	b := file[offset+pageHeaderSize:][:metaSize]
	sum := fnv.New64a()
	sum.Write(b[:56])
	m := meta{
		pageSize: uint64(native.Uint32(b[8:])),
		root:     native.Uint64(b[16:]),
		freelist: native.Uint64(b[32:]),
		pages:    native.Uint64(b[40:]),
		txid:     native.Uint64(b[48:]),
	}
	return m, native.Uint32(b) == boltMagic && native.Uint32(b[4:]) == boltVersion &&
		native.Uint64(b[56:]) == sum.Sum64() && m.pageSize >= minPageSize && m.pageSize <= maxPageSize
}

// newestMeta returns the meta page that bbolt would use, and how many are valid.
func newestMeta(file []byte) (newest meta, valid int) {
	if m, ok := readMeta(file, 0); ok {
		newest, valid = m, 1
	}
	for size := uint64(minPageSize); size <= maxPageSize; size *= 2 {
		if m, ok := readMeta(file, size); ok && m.pageSize == size {
			if valid == 0 || m.txid > newest.txid {
				newest = m
			}
			return newest, valid + 1
		}
	}
	return newest, valid
}

type pageUse uint8

const (
	unreached pageUse = iota
	reached
	free
)

// element is an entry of a page. In a branch it has a child and no value.
type element struct {
	key, value []byte
	flags      uint32
	child      uint64
}

// walker visits a file's pages, each at most once, and goes on past a fault.
type walker struct {
	meta
	file []byte
	use  []pageUse
	// freeKnown means that nothing contradicts the freelist.
	freeKnown bool
	damage    error
}

func newWalker(file []byte, m meta) *walker {
	w := &walker{meta: m, file: file, use: make([]pageUse, min(m.pages, uint64(len(file))/m.pageSize))}
	if uint64(len(w.use)) < m.pages {
		w.fault("the file ends after %d of its %d pages", len(w.use), m.pages)
	}
	w.readFreelist()
	return w
}

func (w *walker) fault(format string, args ...any) {
	if w.damage == nil {
		w.damage = fmt.Errorf(format, args...)
	}
}

// claim returns a page with its overflow, unless it is out of range or taken.
func (w *walker) claim(id uint64) []byte {
	if id < 2 || id >= uint64(len(w.use)) {
		w.fault("page %d is out of range", id)
		return nil
	}
	page := w.file[id*w.pageSize:]
	end := id + 1 + uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != id || end > uint64(len(w.use)) {
		w.fault("page %d has a bad header", id)
		return nil
	}
	for _, use := range w.use[id:end] {
		if use != unreached {
			w.fault("page %d is used twice", id)
			w.freeKnown = w.freeKnown && use != free
			return nil
		}
	}
	for i := id; i < end; i++ {
		w.use[i] = reached
	}
	return page[:(end-id)*w.pageSize]
}

func (w *walker) readFreelist() {
	page := w.claim(w.freelist)
	if page == nil || native.Uint16(page[8:]) != freelistPage {
		w.fault("page %d is not the freelist", w.freelist)
		return
	}
	count, ids := uint64(native.Uint16(page[10:])), page[pageHeaderSize:]
	if count == 0xFFFF {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		w.fault("the freelist is longer than its page")
		return
	}
	w.freeKnown = true
	for i := range count {
		switch id := native.Uint64(ids[i*8:]); {
		case id < 2 || id >= w.pages || id < uint64(len(w.use)) && w.use[id] != unreached:
			w.fault("the freelist holds the bad page %d", id)
			w.freeKnown = false
		case id < uint64(len(w.use)):
			w.use[id] = free
		}
	}
}

func readElement(page []byte, i uint64, leaf bool) (e element, ok bool) {
	at := pageHeaderSize + i*elementSize
	b := page[at:]
	var valueSize uint64
	if leaf {
		e.flags, valueSize, b = native.Uint32(b), uint64(native.Uint32(b[12:])), b[4:]
	} else {
		e.child = native.Uint64(b[8:])
	}
	key := at + uint64(native.Uint32(b))
	value := key + uint64(native.Uint32(b[4:]))
	if value == key || value+valueSize > uint64(len(page)) {
		return e, false
	}
	e.key, e.value = page[key:value], page[value:value+valueSize]
	return e, true
}

// tree is the state of the walk of one bucket.
type tree struct {
	visit   func(element)
	lastKey []byte
}

// walk visits the leaf elements under a page in order, and returns the first key.
func (w *walker) walk(t *tree, page []byte, depth int) (first []byte) {
	if len(page) < pageHeaderSize {
		w.fault("a page is missing")
		return nil
	}
	id, kind, count := native.Uint64(page), native.Uint16(page[8:]), uint64(native.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || depth > maxDepth ||
		pageHeaderSize+count*elementSize > uint64(len(page)) {
		w.fault("page %d is not a valid branch or leaf", id)
		return nil
	}
	for i := range count {
		e, ok := readElement(page, i, kind == leafPage)
		if !ok {
			w.fault("page %d points outside itself", id)
			continue
		}
		if i == 0 {
			first = e.key
		}
		if kind == branchPage {
			// bbolt finds a child by this key when it writes, and adds a twin if it cannot.
			if !bytes.Equal(e.key, w.walk(t, w.claim(e.child), depth+1)) {
				w.fault("page %d disagrees with its child %d", id, e.child)
			}
			continue
		}
		if bytes.Compare(t.lastKey, e.key) >= 0 {
			w.fault("page %d has keys out of order", id)
		}
		t.lastKey = e.key
		t.visit(e)
	}
	return first
}

// walkBucket visits the elements of a bucket, and returns its sequence number.
func (w *walker) walkBucket(bucket element, visit func(element)) (sequence uint64) {
	if bucket.flags != bucketFlag || len(bucket.value) < bucketHeaderSize {
		w.fault("the root holds something other than a bucket")
		return 0
	}
	page := bucket.value[bucketHeaderSize:]
	if root := native.Uint64(bucket.value); root != 0 {
		page = w.claim(root)
	} else if len(page) >= pageHeaderSize && (native.Uint64(page) != 0 || native.Uint16(page[8:]) != leafPage) {
		w.fault("an inline bucket has a bad header")
		return 0
	}
	w.walk(&tree{visit: visit}, page, 0)
	return native.Uint64(bucket.value[8:])
}

// orphans returns the pages that are neither free nor in the tree.
func (w *walker) orphans() (ids []uint64) {
	for id := 2; id < len(w.use); id++ {
		if w.use[id] == unreached {
			ids = append(ids, uint64(id))
		}
	}
	return ids
}
