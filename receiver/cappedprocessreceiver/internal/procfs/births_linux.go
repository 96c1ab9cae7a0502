// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

// births finds new processes without listing the procfs, which costs more than
// reading every CPU clock. The kernel hands out PIDs in a circle, so the new
// ones lie between the last PID of then and of now.
type births struct {
	usable bool
	forks  uint64 // of the whole machine, as Host last read it; 0 if unknown

	// Of the last call and the one before. A PID of 0 is unknown.
	lastForks     uint64
	last, earlier int32
}

// advance returns the PIDs that may be new, as (from, to]. ok is false if others may be new too.
func (b *births) advance(to int32) (from int32, ok bool) {
	// A PID is taken a moment before its process appears, so each is asked about twice.
	from = b.earlier
	// Each fork moves the last PID on. More forks than steps mean a full circle,
	// a PID chosen by a restore, or forks outside this namespace.
	ok = from > 0 && from <= b.last && b.last <= to && b.lastForks > 0 && b.forks-b.lastForks <= uint64(to-b.last)
	b.earlier, b.last, b.lastForks = b.last, to, b.forks
	return from, ok
}

// Births implements [source.Source].
func (fs *FS) Births(pids []int32, limit int) ([]int32, bool) {
	if !fs.births.usable {
		return pids, false
	}
	var to int32
	if text, err := fs.read(fs.top("sys/kernel/ns_last_pid")); err == nil {
		word, _ := firstWord(text)
		if pid, ok := decimal(word); ok && pid < 1<<30 {
			to = int32(pid)
		}
	}
	from, ok := fs.births.advance(to)
	if !ok || int(to-from) > limit {
		return pids, false
	}
	for pid := from + 1; pid <= to; pid++ {
		if _, exists := cpuClock(pid); exists {
			pids = append(pids, pid)
		}
	}
	return pids, true
}
