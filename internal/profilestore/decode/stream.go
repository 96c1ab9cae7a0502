// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package decode

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

const (
	// maxStreamed bounds the time that a Stream takes.
	maxStreamed = 256 << 20
	maxField    = 1 << 20

	// Field numbers of profile.proto, and the two wire types that it uses.
	profileSample, sampleLocation, sampleValue = 2, 1, 2
	wireVarint, wireBytes                      = 0, 2
)

var errEncoding = errors.New("it is not in pprof's format")

// Stream is a profile whose samples stay on disk. They are what grows as a
// collector runs, and parsed they take many times their size: see BenchmarkRead.
type Stream struct {
	// Tables is the profile without its samples.
	Tables *profile.Profile

	store *profilestore.Store
	path  string
}

// Open reads all of a profile but its samples.
func Open(store *profilestore.Store, path string) (*Stream, error) {
	s := &Stream{store: store, path: path}
	err := unzip(store, path, maxStreamed, func(r io.Reader) error {
		var tables []byte
		err := eachField(r, func(number uint64, encoded, _ []byte) error {
			if number != profileSample {
				tables = append(tables, encoded...)
			}
			if len(tables) > maxHeld {
				return tooLarge(maxHeld)
			}
			return nil
		})
		if err == nil {
			s.Tables, err = parse(tables)
		}
		return err
	})
	return s, err
}

// Each reads the file again, and passes each sample to visit, without its
// labels. The sample is valid until visit returns.
func (s *Stream) Each(visit func(*profile.Sample)) error {
	locations := make(map[uint64]*profile.Location, len(s.Tables.Location))
	for _, location := range s.Tables.Location {
		locations[location.ID] = location
	}
	var sample profile.Sample
	return unzip(s.store, s.path, maxStreamed, func(r io.Reader) error {
		return eachField(r, func(number uint64, _, payload []byte) error {
			if number != profileSample {
				return nil
			}
			if err := readSample(payload, locations, &sample); err != nil {
				return err
			}
			if len(sample.Value) != len(s.Tables.SampleType) {
				return fmt.Errorf("a sample has %d values for %d types", len(sample.Value), len(s.Tables.SampleType))
			}
			visit(&sample)
			return nil
		})
	})
}

func readSample(data []byte, locations map[uint64]*profile.Location, into *profile.Sample) error {
	into.Location, into.Value = into.Location[:0], into.Value[:0]
	for len(data) > 0 {
		number, start, end := fieldAt(data)
		if end == 0 || end > len(data) {
			return errEncoding
		}
		// Packed or not, the payload is a row of varints.
		for row := data[start:end]; len(row) > 0 && (number == sampleLocation || number == sampleValue); {
			value, size := binary.Uvarint(row)
			if size <= 0 {
				return errEncoding
			}
			if row = row[size:]; number == sampleValue {
				into.Value = append(into.Value, int64(value))
			} else if location, ok := locations[value]; ok {
				into.Location = append(into.Location, location)
			} else {
				return fmt.Errorf("a sample has the unknown location %d", value)
			}
		}
		data = data[end:]
	}
	return nil
}

// eachField passes on the fields of a protobuf message, one at a time, in a buffer that it reuses.
func eachField(r io.Reader, visit func(number uint64, encoded, payload []byte) error) error {
	buffered := bufio.NewReader(r)
	var field []byte
	for {
		head, err := buffered.Peek(2 * binary.MaxVarintLen64)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		} else if len(head) == 0 {
			return nil
		}
		number, start, end := fieldAt(head)
		if end == 0 {
			return errEncoding
		}
		field = slices.Grow(field[:0], end)[:end]
		if _, err = io.ReadFull(buffered, field); err == nil {
			err = visit(number, field, field[start:])
		}
		if err != nil {
			return err
		}
	}
}

// fieldAt reads the head of the first field in data. Its payload is from start
// to end, which may lie beyond data. End is 0 if the head is bad.
func fieldAt(data []byte) (number uint64, start, end int) {
	tag, tagSize := binary.Uvarint(data)
	if tagSize <= 0 {
		return 0, 0, 0
	}
	value, size := binary.Uvarint(data[tagSize:])
	switch wire := tag & 7; {
	case size > 0 && wire == wireVarint:
		return tag >> 3, tagSize, tagSize + size
	case size > 0 && wire == wireBytes && value <= maxField:
		return tag >> 3, tagSize + size, tagSize + size + int(value)
	}
	return 0, 0, 0
}
