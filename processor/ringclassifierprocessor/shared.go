// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package ringclassifierprocessor

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/processor"
)

// engines lets all pipelines that use one config share its state. They join at
// Start, because "validate" creates processors and never shuts them down.
type engines struct {
	mu      sync.Mutex
	running map[engineKey]*engine
	uptime  func() time.Duration
}

type engineKey struct {
	id  component.ID
	cfg *Config
}

// user is the processor of one pipeline.
type user struct {
	engines *engines
	set     processor.Settings
	cfg     *Config
	engine  *engine
	joined  bool
}

func (u *user) start(ctx context.Context, host component.Host) (err error) {
	u.engines.mu.Lock()
	defer u.engines.mu.Unlock()
	key := engineKey{u.set.ID, u.cfg}
	if u.engine = u.engines.running[key]; u.engine == nil {
		if u.engine, err = startEngine(ctx, u.set, u.cfg, u.engines.uptime); err != nil {
			return err
		}
		u.engines.running[key] = u.engine
	}
	u.joined = true
	u.engine.status.join(u, host)
	return nil
}

func (u *user) shutdown(ctx context.Context) error {
	u.engines.mu.Lock()
	defer u.engines.mu.Unlock()
	if u.joined && u.engine.status.leave(u) == 0 {
		delete(u.engines.running, engineKey{u.set.ID, u.cfg})
		u.engine.stop(ctx)
	}
	u.joined = false
	return nil
}

func (u *user) process(ctx context.Context, md pmetric.Metrics) (pmetric.Metrics, error) {
	return u.engine.process(ctx, md)
}
