// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	bucketName = "bulkhead.rings"
	// maxFileSize is several times what the largest max_entries needs.
	maxFileSize = 1<<31 - 1
	copyTimeout = 10 * time.Second
)

var (
	// ErrNewer means that a later version of Bulkhead wrote the file.
	ErrNewer = errors.New("it was written by a newer version of Bulkhead")
	// ErrForeign means that the file is something other than ring state.
	ErrForeign = errors.New("it is not a ring state file")
	// ErrLocked means that another writer has the file open.
	ErrLocked = errors.New("it is locked, perhaps by another collector or by another ringclassifier with the same state.path")
)

// Read returns what the file holds. It takes no lock, so it works beside a
// writer: it reads a copy, and starts again if a transaction ended meanwhile.
func Read(path string) (*Contents, error) {
	file, err := readCopy(path)
	if err != nil {
		return nil, err
	}
	if len(file) == 0 {
		return nil, fmt.Errorf("%q is empty", path)
	}
	contents, _, err := parse(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read %q: %w", path, err)
	}
	return contents, nil
}

// statRegular keeps us from opening a FIFO or a device, which could block for ever.
func statRegular(path string) (os.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%q is a directory, so %w", path, ErrForeign)
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%q is not a regular file, so %w", path, ErrForeign)
	case info.Size() > maxFileSize:
		return nil, fmt.Errorf("%q is over 2 GiB, so %w", path, ErrForeign)
	}
	return info, nil
}

// readCopy relies on copy-on-write: bbolt reuses no page of a transaction
// before it has committed the next, which changes a meta page.
func readCopy(path string) ([]byte, error) {
	if _, err := statRegular(path); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()

	var file []byte
	for deadline := time.Now().Add(copyTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		before, err := readMetas(f)
		if err != nil {
			return nil, err
		}
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if size := min(info.Size(), maxFileSize); int64(cap(file)) < size {
			file = make([]byte, size)
		}
		n, err := f.ReadAt(file, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		after, err := readMetas(f)
		if err != nil {
			return nil, err
		}
		if bytes.Equal(before, after) {
			return file[:n], nil
		}
	}
	return nil, fmt.Errorf("%q changed during every read for %s: try again, or raise state.flush_interval", path, copyTimeout)
}

// readMetas returns the bytes at each place where a meta page can be.
func readMetas(f *os.File) ([]byte, error) {
	var metas []byte
	for offset := int64(0); offset <= maxPageSize; offset = max(offset*2, minPageSize) {
		b := make([]byte, pageHeaderSize+metaSize)
		if _, err := f.ReadAt(b, offset); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if native.Uint32(b[pageHeaderSize:]) == boltMagic {
			metas = append(metas, b...)
		}
	}
	return metas, nil
}

// parser collects the records whose checksums hold.
type parser struct {
	*walker
	contents Contents
	records  uint64
	newest   byte
}

// parse checks a whole file, and returns its records and its last transaction.
func parse(file []byte) (contents *Contents, txid uint64, err error) {
	if len(file) == 0 {
		return &Contents{}, 0, nil
	}
	m, valid := newestMeta(file)
	if valid == 0 {
		return &Contents{Damage: errors.New("it has no valid bbolt meta page")}, 0, nil
	}
	p := parser{walker: newWalker(file, m)}
	if valid == 1 {
		p.fault("one of its two meta pages is not valid")
	}

	for id := range min(2, uint64(len(p.use))) {
		if header := file[id*m.pageSize:]; native.Uint64(header) != id || native.Uint16(header[8:]) != metaPage {
			p.fault("page %d has a bad header", id)
		}
	}

	var buckets []element
	p.walk(&tree{visit: func(e element) { buckets = append(buckets, e) }}, p.claim(m.root), 0)
	sound, ours := p.damage == nil, false
	var expected uint64
	for _, b := range buckets {
		if string(b.key) == bucketName {
			ours = true
		}
		expected += p.walkBucket(b, p.record)
	}
	// Damage to the root can hide our bucket, but hardly its name and its records both.
	foreign := !ours && p.records == 0 && !bytes.Contains(file, []byte(bucketName))
	switch {
	case sound && foreign && len(buckets) > 0:
		return nil, 0, fmt.Errorf("%w, but some other bbolt database", ErrForeign)
	case len(buckets) > 1 || !ours && m.txid > 1:
		p.fault("its root does not hold the one bucket that it should")
	case p.records != expected:
		p.fault("it has %d of its %d records", p.records, expected)
	}
	p.adoptOrphans(p.records < expected || p.records == 0)

	if p.newest > Version {
		return nil, 0, fmt.Errorf("%w (format %d; this one reads up to %d)", ErrNewer, p.newest, Version)
	}
	p.contents.Damage = p.damage
	return &p.contents, m.txid, nil
}

// adoptOrphans reads the leaves that a lost branch has cut off. Only the
// freelist tells them from outdated copies, so without it they stay unread.
func (p *parser) adoptOrphans(recordsMissing bool) {
	for _, id := range p.orphans() {
		p.fault("page %d is neither used nor free", id)
		if recordsMissing && p.freeKnown && native.Uint16(p.file[id*p.pageSize+8:]) == leafPage {
			p.walk(&tree{visit: p.record}, p.claim(id), 0)
		}
	}
}

func (p *parser) record(e element) {
	version, fields, ok := unseal(e.key, e.value)
	if !ok || e.flags != 0 {
		p.fault("a record fails its checksum")
		return
	}
	if p.newest = max(p.newest, version); version > Version {
		p.records++
		return
	}
	if len(e.key) != keySize || !p.decode(e.key[0], binary.BigEndian.Uint64(e.key[1:]), fields) {
		p.fault("a record cannot be decoded")
		return
	}
	p.records++
}

func (p *parser) decode(kind byte, id uint64, fields []byte) bool {
	c := coder{buf: fields, reading: true}
	switch kind {
	case kindProcess:
		r := Process{State: State{ID: id}}
		if c.process(&r); !c.bad {
			if p.contents.Processes == nil {
				// Growing a slice of large records costs more than decoding them.
				p.contents.Processes = make([]Process, 0, min(len(p.file)/256, 1<<16))
			}
			p.contents.Processes = append(p.contents.Processes, r)
		}
	case kindWorkload:
		r := Workload{ID: id}
		if c.workload(&r); !c.bad {
			p.contents.Workloads = append(p.contents.Workloads, r)
		}
	case kindExperiments:
		var all []Experiment
		if c.experiments(&all); !c.bad {
			p.contents.Experiments = all
		}
	default:
		return kind == kindFormat
	}
	return !c.bad
}
