// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package selfprofilerextension

import (
	"context"
	"fmt"
	"time"

	"github.com/bulkhead-otel/bulkhead/extension/selfprofilerextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/internal/profilestore"
)

// pruning is the state of the store after the last pruning.
type pruning struct {
	at   time.Time
	size int64
	// written is what the run had written when that pruning began.
	written int64
}

func (p *profiler) retention() profilestore.Retention {
	return profilestore.Retention{MaxSize: p.cfg.Retention.MaxSizeMiB * mib, MaxAge: p.cfg.Retention.MaxAge}
}

// keepInBounds prunes the directory as snapshots fill it.
func (p *profiler) keepInBounds(ctx context.Context) {
	// In a crash loop the process may not live until the next pruning.
	p.prune(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.maintained:
		}
		// A snapshot may have failed for a full disk, which pruning can mend. And a failed
		// pruning stays in the status until one succeeds.
		last := p.run.pruned.Load()
		if last == nil || p.failing(opSnapshot) || p.failing(opRetention) || policy.PruneDue(p.retention(), last.size, p.run.writer.Written()-last.written, time.Since(last.at)) {
			p.prune(ctx)
		}
	}
}

func (p *profiler) prune(context.Context) {
	defer p.watchForStall(jobRetention)()
	store, err := profilestore.Open(p.directory)
	if err != nil {
		return // maintain reports it.
	}
	defer store.Close()
	keep := p.retention()
	now := time.Now()
	written := p.run.writer.Written()
	pruned, err := store.Prune(p.run.writer.ID(), keep, now)
	p.run.pruned.Store(&pruning{at: now, size: pruned.Size, written: written})
	for reason, count := range pruned.Deleted {
		p.telemetry.SelfprofilerSnapshotsDeleted.Add(context.Background(), int64(count), labels("reason", string(reason)))
	}
	if err == nil && pruned.Size > keep.MaxSize {
		err = fmt.Errorf("the last snapshot and other collectors' runs take %.1f MiB, more than 'retention::max_size_mib'", float64(pruned.Size)/mib)
	}
	p.record(opRetention, err)
}
