// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package procfs

// births finds new processes without listing the procfs, which costs more than reading
// every CPU clock. The kernel hands out PIDs in rising order until it wraps around, and
// shows the last one in ns_last_pid. So the new PIDs lie between two readings of that file.
type births struct {
	usable bool
	forks  uint64 // the whole machine's count of forks, as Host last read it; 0 if unknown

	// These are the readings of earlier calls. Each is 0 if it is unknown.
	lastForks     uint64
	lastPID       int32
	pidBeforeLast int32
}

// advance takes a new reading of ns_last_pid. The PIDs above from, up to and
// including to, may be new. ok is false if some other PID may be new as well.
func (b *births) advance(to int32) (from int32, ok bool) {
	// A PID is handed out a moment before its process appears. So the range
	// begins two readings back, and each PID is tested in two scrapes.
	from = b.pidBeforeLast
	known := from > 0 && b.lastForks > 0
	rising := from <= b.lastPID && b.lastPID <= to
	// Each fork raises the last PID by at least one. If there were more forks than that, the PIDs have
	// wrapped all the way around, or a restored process chose its PID, or another namespace has forked.
	ok = known && rising && b.forks-b.lastForks <= uint64(to-b.lastPID)
	b.pidBeforeLast = b.lastPID
	b.lastPID = to
	b.lastForks = b.forks
	return from, ok
}

// Births implements [source.Source].
func (fs *FS) Births(pids []int32, limit int) ([]int32, bool) {
	if !fs.births.usable {
		return pids, false
	}
	var to int32
	if text, err := fs.read(fs.hostPath("sys/kernel/ns_last_pid")); err == nil {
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
