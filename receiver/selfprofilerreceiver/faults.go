// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerreceiver

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/internal/profilestore/health"
)

// stallAfter is how long work on the disk may take before the log says so.
const stallAfter = 5 * time.Second

var (
	forwardFault = health.Fault{
		Warning:  "Snapshots cannot be forwarded. They stay on disk, and will be tried again.",
		Recovery: "Snapshots are being forwarded again.",
	}
	checkpointFault = health.Fault{
		Warning:  "The checkpoint cannot be saved, so a restart will send snapshots again.",
		Recovery: "The checkpoint is being saved again.",
	}
	diskFault = health.Fault{
		Warning:  "The disk is slow or stalled. Forwarding waits for it, and the collector carries on.",
		Recovery: "The disk answers again.",
	}
	panicFault = health.Fault{Name: "panic"}
)

// beginDiskWork marks the start of work that waits only for the disk, and endDiskWork marks its end.
func (f *forwarder) beginDiskWork() {
	stalled := func() {
		f.health.Record(diskFault, fmt.Errorf("reading the directory or writing the checkpoint has taken over %s", stallAfter))
	}
	resumed := func() { f.health.Record(diskFault, nil) }
	f.stopStallWatch = health.WatchForStall(stallAfter, stalled, resumed)
}

func (f *forwarder) endDiskWork() { f.stopStallWatch() }

// containPanic runs work, and keeps its panic from ending the collector. The status stays until the next reload.
func (f *forwarder) containPanic(work func()) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		err := fmt.Errorf("panic: %v", cause)
		f.set.Logger.Error("The selfprofiler receiver has stopped until the next reload or restart. Snapshots stay on disk, and the collector carries on.",
			zap.Error(err), zap.Stack("stack"))
		f.health.Record(panicFault, err)
		f.health.Close()
	}()
	work()
}
