// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/extension"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// warmupAfter is the age at which a run takes its second baseline.
const warmupAfter = 2 * time.Minute

// runs holds this process's run in each directory that it has written to. It is
// global because a reload replaces the extension, and a run is a process.
var runs = struct {
	sync.Mutex
	byDirectory map[string]*run
}{byDirectory: map[string]*run{}}

// run is what outlives a reload. One extension at a time holds it, and each
// plain field then belongs to one of that extension's goroutines.
type run struct {
	directory string
	writer    *profilestore.Writer
	started   time.Time
	held      bool // Guarded by runs.
	starts    int

	// The watcher's.
	memory     policy.Memory
	goroutines policy.Goroutines
	cpu        policy.CPU
	trend      policy.Trend
	traced     profilestore.Sample
	// The pressure loop's.
	limiter policy.Limiter
	// The routine loop's.
	hasBaseline, warm bool
	lastRoutine       time.Time
	// The CPU loop's.
	lastCPU time.Time
	// The reporter's.
	lookedBack bool

	// snapshotAt is the run's age at its last snapshot.
	snapshotAt atomic.Int64
	previous   atomic.Pointer[profilestore.Outcome]
	// leak is the one under way, and untold one that the log has yet to hear of.
	leak, untold atomic.Pointer[policy.Leak]
}

// holdRun returns nil if another extension holds the run in that directory.
func holdRun(directory string) *run {
	runs.Lock()
	defer runs.Unlock()
	r := runs.byDirectory[directory]
	if r == nil {
		now := time.Now()
		r = &run{directory: directory, started: now, lastRoutine: now, lastCPU: now}
		runs.byDirectory[directory] = r
	}
	if r.held {
		return nil
	}
	r.held = true
	r.starts++
	return r
}

// release leaves the lock in place: the process lives on after a reload.
func (r *run) release() {
	runs.Lock()
	defer runs.Unlock()
	r.held = false
}

func absolute(directory string) string {
	if abs, err := filepath.Abs(directory); err == nil {
		return abs
	}
	return directory
}

// describe holds no config value and no environment variable.
func (p *profiler) describe() profilestore.Info {
	host, _ := os.Hostname() // It is only shown.
	env := p.probe.Environment()
	return profilestore.Info{
		Started:    p.run.started.UTC(),
		Service:    serviceOf(p.set),
		Host:       host,
		PID:        os.Getpid(),
		GoVersion:  runtime.Version(),
		OS:         runtime.GOOS,
		Arch:       runtime.GOARCH,
		Supervisor: p.probe.Supervisor(host),
		Cgroup:     env.Cgroup,
		Limit:      env.Limit,
	}
}

func serviceOf(set extension.Settings) profilestore.Service {
	attribute := func(key, fallback string) string {
		if value, ok := set.Resource.Attributes().Get(key); ok {
			text := value.AsString()
			return text[:min(len(text), 256)]
		}
		return fallback
	}
	return profilestore.Service{
		Name:       attribute("service.name", set.BuildInfo.Command),
		Namespace:  attribute("service.namespace", ""),
		Version:    attribute("service.version", set.BuildInfo.Version),
		InstanceID: attribute("service.instance.id", ""),
	}
}
