// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package probe

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// cgroup is the process's place in the hierarchy of one controller.
type cgroup struct {
	version int
	// dirs is its own directory, then each ancestor that the process can see.
	dirs []string
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// locate takes the text of /proc/self/cgroup and /proc/self/mountinfo. On a
// hybrid host a controller is in version 1 if it is listed there at all.
func locate(root, membership, mountinfo, controller string) cgroup {
	var version int
	var own string
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		if len(fields) < 3 {
			continue
		}
		switch {
		case slices.Contains(strings.Split(fields[1], ","), controller):
			version = 1
			own = fields[2]
		case fields[0] == "0" && version == 0:
			version = 2
			own = fields[2]
		}
	}
	best := cgroup{version: version}
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		mount, super := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(super) < 2 {
			continue
		}
		v1 := super[0] == "cgroup" && slices.Contains(strings.Split(super[len(super)-1], ","), controller)
		if version == 1 && v1 || version == 2 && super[0] == "cgroup2" {
			dirs := ancestors(filepath.Join(root, mountEscapes.Replace(mount[4])), mountEscapes.Replace(mount[3]), own)
			if len(dirs) > len(best.dirs) {
				best.dirs = dirs
			}
		}
	}
	return best
}

// ancestors lists the directories of the cgroup own and of its ancestors, up to the mount point.
// mounted is the cgroup that is mounted there. The list is empty if own is not within it.
func ancestors(point, mounted, own string) []string {
	below, ok := strings.CutPrefix(own+"/", strings.TrimSuffix(mounted, "/")+"/")
	if !ok {
		return nil
	}
	dirs := []string{point}
	for name := range strings.SplitSeq(below, "/") {
		if name == ".." {
			return nil // Outside our cgroup namespace.
		}
		if name != "" {
			dirs = append(dirs, filepath.Join(dirs[len(dirs)-1], name))
		}
	}
	slices.Reverse(dirs)
	return dirs
}

// memoryLimit finds the lowest limit below host, and the cgroup whose usage counts
// against it. Of two equal limits it takes the outer cgroup's, which is reached first.
func (c cgroup) memoryLimit(host int64) (limit profilestore.Limit, dir string) {
	limit = profilestore.Limit{Bytes: host, Source: profilestore.LimitHost}
	consider := func(in, name string, bytes int64, source profilestore.LimitSource) {
		if bytes > 0 && bytes < noLimit && (limit.Bytes == 0 || bytes < limit.Bytes) {
			limit = profilestore.Limit{Bytes: bytes, Source: source, Path: filepath.Join(in, name)}
			dir = in
		}
	}
	for _, d := range slices.Backward(c.dirs) {
		if c.version == 1 {
			consider(d, "memory.limit_in_bytes", readNumber(d, "memory.limit_in_bytes"), profilestore.LimitCgroup)
			continue
		}
		consider(d, "memory.max", readNumber(d, "memory.max"), profilestore.LimitCgroup)
		consider(d, "memory.high", readNumber(d, "memory.high"), profilestore.LimitCgroupHigh)
	}
	if c.version == 1 && len(c.dirs) > 0 {
		// Version 1 also tells of ancestors that a container cannot see.
		top := c.dirs[len(c.dirs)-1]
		consider(top, "memory.stat", numberAfter([]byte(readText(top, "memory.stat")), "hierarchical_memory_limit "), profilestore.LimitCgroup)
	}
	return limit, dir
}

// noLimit is below the huge number by which version 1 says "max".
const noLimit = 1 << 62

// identity describes the nearest cgroup that counts OOM kills. In version 2 a cgroup
// counts them only if its parent has enabled the memory controller for it.
func (c cgroup) identity() profilestore.Cgroup {
	for _, dir := range c.dirs {
		if found, ok := profilestore.ReadCgroup(c.version, dir); ok {
			return found
		}
	}
	return profilestore.Cgroup{}
}

// cores is the lowest CPU quota, or most if that is lower.
func (c cgroup) cores(most float64) float64 {
	for _, dir := range c.dirs {
		var quota, period int64
		if c.version == 1 {
			quota, period = readNumber(dir, "cpu.cfs_quota_us"), readNumber(dir, "cpu.cfs_period_us")
		} else {
			first, second, _ := strings.Cut(readText(dir, "cpu.max"), " ")
			quota, period = number(first), number(second)
		}
		if quota > 0 && period > 0 {
			most = min(most, float64(quota)/float64(period))
		}
	}
	return most
}

// readText is empty for a file that cannot be read, which then sets no limit.
func readText(dir, name string) string {
	data, _ := os.ReadFile(filepath.Join(dir, name))
	return string(data)
}

func readNumber(dir, name string) int64 { return number(readText(dir, name)) }

// number is 0 for "max" and for anything else that is no number.
func number(text string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return 0
	}
	return n
}
