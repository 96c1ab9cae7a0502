// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const (
	// bufferSize holds a thousand directory entries, and nearly every file.
	bufferSize = 32 << 10
	// maxFile bounds the rare large file, such as status with 65,536 groups, or stat on a large machine.
	maxFile = 4 << 20
)

// pidPath returns "PID/file", ended by a NUL for a system call. It is valid until the next path is made.
func (fs *FS) pidPath(pid int32, file string) []byte {
	fs.path = strconv.AppendInt(fs.path[:0], int64(pid), 10)
	fs.path = append(append(append(fs.path, '/'), file...), 0)
	return fs.path
}

// hostPath does the same for a file that belongs to no process.
func (fs *FS) hostPath(file string) []byte {
	fs.path = append(append(fs.path[:0], file...), 0)
	return fs.path
}

// open does what unix.Openat does, without allocating a copy of the path.
func (fs *FS) open(path []byte) (int, error) {
	for {
		fd, _, errno := unix.Syscall6(unix.SYS_OPENAT, uintptr(fs.dir), uintptr(unsafe.Pointer(&path[0])),
			unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_LARGEFILE, 0, 0, 0)
		if errno == 0 {
			return int(fd), nil
		}
		if errno != unix.EINTR {
			return -1, orGone(errno)
		}
	}
}

// read returns the text of a file, which is valid until the next read. The kernel renders these
// files in one piece, so a read that does not fill the buffer has reached the end.
func (fs *FS) read(path []byte) ([]byte, error) {
	fd, err := fs.open(path)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	text := fs.buffer
	size := 0
	for {
		n, err := unix.Read(fd, text[size:])
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return nil, orGone(err)
		}
		size += n
		if size < len(text) || size >= maxFile {
			return text[:size], nil
		}
		text = append(text[:size:size], make([]byte, size)...)
	}
}

// eachNumber calls visit for each entry of a directory whose name is a number.
// visit must not read a file, because the entries are in the same buffer.
func (fs *FS) eachNumber(path []byte, visit func(int32)) error {
	const lengthAt, nameAt = unsafe.Offsetof(unix.Dirent{}.Reclen), unsafe.Offsetof(unix.Dirent{}.Name)
	fd, err := fs.open(path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	for {
		n, err := unix.Getdents(fd, fs.buffer)
		if err == unix.EINTR {
			continue
		}
		if err != nil || n == 0 {
			return orGone(err)
		}
		for entries := fs.buffer[:n]; len(entries) > 0; {
			length := binary.NativeEndian.Uint16(entries[lengthAt:])
			name := entries[nameAt:length]
			if id, ok := decimal(name[:bytes.IndexByte(name, 0)]); ok && id <= math.MaxInt32 {
				visit(int32(id))
			}
			entries = entries[length:]
		}
	}
}

// orGone turns the two errors that an exit causes into source.ErrGone.
func orGone(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return source.ErrGone
	}
	return err
}
