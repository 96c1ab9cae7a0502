// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// retryEvery is the time between looks at the limit and the directory, and between tries of the port.
const retryEvery = 5 * time.Second

// keepUp keeps the directory in place and within its bound.
func (p *profiler) keepUp(ctx context.Context) {
	ticker := time.NewTicker(retryEvery)
	defer ticker.Stop()
	// In a crash loop there may be no later chance.
	p.prune()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.probe.Refresh()
			p.maintain()
		case <-p.written:
			p.maintain()
			// Pruning may be what a full disk needs, and it alone clears its own failure.
			last := p.pruned.Load()
			if last == nil || p.health.failed() || policy.PruneDue(p.retention(), last.size, p.run.writer.Written()-last.written, time.Since(last.at)) {
				p.prune()
			}
		}
	}
}

// pruning is how the last one left the store.
type pruning struct {
	at   time.Time
	size int64
	// written is the writer's count as it began.
	written int64
}

func (p *profiler) retention() profilestore.Retention {
	return profilestore.Retention{MaxSize: p.cfg.Retention.MaxSizeMiB * mib, MaxAge: p.cfg.Retention.MaxAge}
}

// maintain makes the run's directory if it is missing, and brings run.json up to date.
func (p *profiler) maintain() {
	env := p.probe.Environment()
	// Ensure stores what Update could not, so its error is the one that counts.
	_ = p.run.writer.Update(func(info *profilestore.Info) { info.Limit, info.Cgroup = env.Limit, env.Cgroup })
	created, err := p.run.writer.Ensure()
	if created {
		p.catching = false
		p.pruned.Store(nil)
		p.emptied.raise()
	}
	if err == nil && !p.catching {
		err = p.catchCrashes()
		p.catching = err == nil
	}
	p.health.record(opDirectory, err)
}

// catchCrashes stays in force after Shutdown, since a reload can panic too.
func (p *profiler) catchCrashes() error {
	f, err := p.run.writer.CrashFile()
	if err != nil {
		return err
	}
	return errors.Join(debug.SetCrashOutput(f, debug.CrashOptions{}), f.Close())
}

func (p *profiler) prune() {
	store, err := profilestore.Open(p.directory)
	if err != nil {
		return // maintain reports it.
	}
	defer store.Close()
	keep, now, written := p.retention(), time.Now(), p.run.writer.Written()
	pruned, err := store.Prune(p.run.writer.ID(), keep, now)
	p.pruned.Store(&pruning{at: now, size: pruned.Size, written: written})
	for reason, count := range pruned.Deleted {
		p.telemetry.SelfprofilerSnapshotsDeleted.Add(context.Background(), int64(count), labels("reason", string(reason)))
	}
	if err == nil && pruned.Size > keep.MaxSize {
		err = fmt.Errorf("the last snapshot and other collectors' runs take %.1f MiB, more than 'retention::max_size_mib'", float64(pruned.Size)/mib)
	}
	p.health.record(opRetention, err)
}
