// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

import (
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// users is the passwd file of a root. os/user would read the collector's own.
type users struct {
	root    string
	names   map[uint32]string
	loaded  os.FileInfo
	checked bool // in this scrape
}

func (u *users) name(uid uint32) string {
	if !u.checked {
		u.checked = true
		u.reload()
	}
	if name, ok := u.names[uid]; ok {
		return name
	}
	return strconv.FormatUint(uint64(uid), 10)
}

// reload keeps the names it has if the file cannot be read, so that owners do not flicker.
func (u *users) reload() {
	file, err := openInRoot(u.root, "etc/passwd")
	if err != nil {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	if u.loaded != nil && os.SameFile(info, u.loaded) && info.Size() == u.loaded.Size() && info.ModTime().Equal(u.loaded.ModTime()) {
		return
	}
	if text, err := io.ReadAll(io.LimitReader(file, maxFile)); err == nil {
		u.names, u.loaded = parsePasswd(text), info
	}
}

// openInRoot follows an absolute link as the host would, where the kernel can (Linux 5.6).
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
