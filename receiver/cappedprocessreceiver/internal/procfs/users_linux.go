// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-otel/bulkhead/receiver/cappedprocessreceiver/internal/source"
)

const passwdPath = "etc/passwd"

// users finds user names in the passwd file below a root. Package os/user would read the file of the collector's own root.
type users struct {
	root    string
	passwd  passwdFile
	checked bool // the file has been checked for changes in this scrape
	blocked bool // the last check did not return
}

// passwdFile is one version of the file. info is nil until one has been read.
type passwdFile struct {
	names map[uint32]string
	info  os.FileInfo
}

// name returns the name of a user, or the uid if it has none. It fails only if the disk stalled before the
// file was ever read. To return uids then would give every process an owner that changes later.
func (u *users) name(uid uint32) (string, error) {
	if !u.checked {
		u.checked = true
		u.reload()
	}
	if u.blocked && u.passwd.info == nil {
		return "", fmt.Errorf("%s: %w", filepath.Join(u.root, passwdPath), source.ErrBlocked)
	}
	if name, ok := u.passwd.names[uid]; ok {
		return name, nil
	}
	return strconv.FormatUint(uint64(uid), 10), nil
}

// reload keeps the names it has if the file cannot be read, so that owners do not change back and forth.
func (u *users) reload() {
	// The read may outlive this call, so it must not use u.
	root := u.root
	last := u.passwd
	next, err := readOrAbandon(&stuckPasswd, root, func() (passwdFile, error) { return readPasswd(root, last) })
	u.blocked = errors.Is(err, source.ErrBlocked)
	if err == nil {
		u.passwd = next
	}
}

// readPasswd returns last if the file has not changed, or is not a regular one.
func readPasswd(root string, last passwdFile) (passwdFile, error) {
	file, err := openInRoot(root, passwdPath)
	if err != nil {
		return last, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return last, err
	}
	if last.info != nil && os.SameFile(info, last.info) && info.Size() == last.info.Size() && info.ModTime().Equal(last.info.ModTime()) {
		return last, nil
	}
	text, err := io.ReadAll(io.LimitReader(file, maxFile))
	return passwdFile{names: parsePasswd(text), info: info}, err
}

// openInRoot opens a file below root. Since Linux 5.6 an absolute link is resolved inside root too, as it is on the host.
func openInRoot(root, name string) (*os.File, error) {
	const flags = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK
	dir, err := unix.Open(root, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_IN_ROOT})
	if err == unix.ENOSYS || err == unix.EPERM {
		fd, err = unix.Openat(dir, name, flags, 0)
	}
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), filepath.Join(root, name)), nil
}
