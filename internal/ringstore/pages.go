// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// bbolt's file layout, version 2. It is in the byte order of the machine. bbolt does not
// export it, so pages_test.go compares what this file reads with what the real bbolt reports.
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
	// countFollows in the header of a freelist means that the true count is its first entry.
	countFollows = 0xFFFF

	minPageSize = 1 << 10
	maxPageSize = 64 << 10
	// A tree of a million records is four pages deep.
	maxDepth = 32
	// maxNodeSize bounds a branch or a leaf with its overflow pages. Our largest,
	// the leaf with the experiments, is under 64 KiB.
	maxNodeSize = 1 << 20
	// maxFreelistSize has room for every page of the largest file.
	maxFreelistSize = maxFileSize/minPageSize*8 + maxPageSize
)

var native = binary.NativeEndian

// These read the header of a page. The overflow is the number of further pages that belong to it.
func pageID(page []byte) uint64       { return native.Uint64(page) }
func pageKind(page []byte) uint16     { return native.Uint16(page[8:]) }
func pageCount(page []byte) uint16    { return native.Uint16(page[10:]) }
func pageOverflow(page []byte) uint32 { return native.Uint32(page[12:]) }

// source is a file that is read piece by piece. Mapping it would add all of it to our RSS.
type source struct {
	io.ReaderAt
	size uint64
	// err is the first failure to read. It is the disk's fault, and no sign of damage.
	err error
}

// read fills b, with zeros where the file has nothing.
func (s *source) read(b []byte, offset uint64) []byte {
	n, err := s.ReadAt(b, int64(offset))
	if s.err == nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	clear(b[n:])
	return b
}

// meta is one of the two pages that say where a transaction's tree begins.
type meta struct {
	pageSize, root, freelist, pages, txid uint64
}

func readMeta(file *source, offset uint64) (meta, bool) {
	b := file.read(make([]byte, metaSize), offset+pageHeaderSize)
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
func newestMeta(file *source) (newest meta, valid int) {
	if m, ok := readMeta(file, 0); ok {
		newest = m
		valid = 1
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
	unvisited pageUse = iota
	visited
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
	file *source
	use  []pageUse
	// buffers holds the page that is being visited at each depth.
	buffers [maxDepth + 2][]byte
	// freeKnown means that nothing contradicts the freelist.
	freeKnown bool
	damage    error
}

func newWalker(file *source, m meta) *walker {
	w := &walker{meta: m, file: file, use: make([]pageUse, min(m.pages, file.size/m.pageSize))}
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

// claim returns a branch or a leaf, which is valid until the next claim at its depth.
func (w *walker) claim(id uint64, depth int) []byte {
	w.buffers[depth] = w.claimInto(w.buffers[depth], id, maxNodeSize)
	return w.buffers[depth]
}

// claimInto reads a page with its overflow, unless it is out of range, too large or taken.
func (w *walker) claimInto(buffer []byte, id, maxSize uint64) []byte {
	read := func(size uint64) []byte {
		buffer = slices.Grow(buffer[:0], int(size))
		return w.file.read(buffer[:size], id*w.pageSize)
	}
	if id < 2 || id >= uint64(len(w.use)) {
		w.fault("page %d is out of range", id)
		return nil
	}
	page := read(w.pageSize)
	end := id + 1 + uint64(pageOverflow(page))
	if pageID(page) != id || end > uint64(len(w.use)) || (end-id)*w.pageSize > maxSize {
		w.fault("page %d has a bad header", id)
		return nil
	}
	for _, use := range w.use[id:end] {
		if use != unvisited {
			w.fault("page %d is used twice", id)
			w.freeKnown = w.freeKnown && use != free
			return nil
		}
	}
	for i := id; i < end; i++ {
		w.use[i] = visited
	}
	if end > id+1 {
		return read((end - id) * w.pageSize)
	}
	return page
}

func (w *walker) readFreelist() {
	page := w.claimInto(nil, w.freelist, maxFreelistSize)
	if page == nil || pageKind(page) != freelistPage {
		w.fault("page %d is not the freelist", w.freelist)
		return
	}
	count := uint64(pageCount(page))
	ids := page[pageHeaderSize:]
	if count == countFollows {
		count = native.Uint64(ids)
		ids = ids[8:]
	}
	if count > uint64(len(ids)/8) {
		w.fault("the freelist is longer than its page")
		return
	}
	w.freeKnown = true
	for i := range count {
		switch id := native.Uint64(ids[i*8:]); {
		case id < 2 || id >= w.pages || id < uint64(len(w.use)) && w.use[id] != unvisited:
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
		e.flags = native.Uint32(b)
		valueSize = uint64(native.Uint32(b[12:]))
		// After the flags come the position and the size of the key, with which a branch element begins.
		b = b[4:]
	} else {
		e.child = native.Uint64(b[8:])
	}
	key := at + uint64(native.Uint32(b))
	value := key + uint64(native.Uint32(b[4:]))
	if value == key || value+valueSize > uint64(len(page)) {
		return e, false
	}
	e.key = page[key:value]
	e.value = page[value : value+valueSize]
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
	id := pageID(page)
	kind := pageKind(page)
	count := uint64(pageCount(page))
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
			// The key must be the child's first. When bbolt writes it looks the child up by that key, and would otherwise add it a second time.
			if !bytes.Equal(e.key, w.walk(t, w.claim(e.child, depth+1), depth+1)) {
				w.fault("page %d disagrees with its child %d", id, e.child)
			}
			continue
		}
		if bytes.Compare(t.lastKey, e.key) >= 0 {
			w.fault("page %d has keys out of order", id)
		}
		t.lastKey = append(t.lastKey[:0], e.key...)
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
		page = w.claim(root, 0)
	} else if len(page) >= pageHeaderSize && (pageID(page) != 0 || pageKind(page) != leafPage) {
		w.fault("an inline bucket has a bad header")
		return 0
	}
	w.walk(&tree{visit: visit}, page, 0)
	return native.Uint64(bucket.value[8:])
}
