// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"errors"
	"runtime"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/probe"
)

const (
	// busyTick is the monitor's pace while requests wait or the door is closed, and idleTick otherwise.
	busyTick = 25 * time.Millisecond
	idleTick = 5 * time.Second
	// limitTick is how often the memory limit is read again.
	limitTick = 30 * time.Second
	// logEvery is the least time between two equal warnings.
	logEvery = time.Minute
)

var errClosed = errors.New("refusing all requests, as the rest of the collector holds too much memory")

// monitor does the work that belongs to no request.
type monitor struct {
	door   *lockedDoor
	cfg    *Config
	logger *zap.Logger
	host   component.Host

	limitAt time.Time

	closed bool
	// warnedAt is when a closing was last logged, and warned says that it was the present one.
	warnedAt time.Time
	warned   bool

	// logged holds the totals of refusals at loggedAt.
	logged   map[policy.Reason]int64
	loggedAt time.Time
}

func (m *monitor) run(ctx context.Context) {
	defer m.door.recoverPanic()
	for !m.door.isBroken() {
		pause := idleTick
		if m.tick() {
			pause = busyTick
		}
		select {
		case <-ctx.Done():
			return
		case <-m.door.wake:
			// Most waits end by themselves, so the first tick can come as late as the others.
			time.Sleep(busyTick)
		case <-time.After(pause):
		}
	}
}

// tick reports whether the next one is due soon.
func (m *monitor) tick() (busy bool) {
	m.followLimit()
	collect := false
	m.door.do(func(d *policy.Door, now time.Time) {
		d.Tick(now)
		collect = d.NeedsCollection(now)
	})
	if collect {
		began := time.Now()
		runtime.GC()
		m.door.do(func(d *policy.Door, now time.Time) {
			d.Collected(now, m.door.readHeap(m.door.limit.Load()), now.Sub(began))
		})
	}
	stats := withDoor(m.door, (*policy.Door).Stats)
	if m.door.isBroken() {
		return false
	}
	m.reportClosed(stats)
	m.logRefusals(stats)
	return withDoor(m.door, (*policy.Door).NeedsTicks)
}

// followLimit notices a container that is resized while it runs.
func (m *monitor) followLimit() {
	if time.Since(m.limitAt) < limitTick {
		return
	}
	m.limitAt = time.Now()
	if limit, err := probe.FindLimit(m.cfg.Memory.AssumedLimitMiB * mib); err == nil {
		m.door.limit.Store(limit.Bytes)
	}
}

func (m *monitor) reportClosed(stats policy.Stats) {
	if stats.Closed == m.closed {
		return
	}
	m.closed = stats.Closed
	if !m.closed {
		componentstatus.ReportStatus(m.host, componentstatus.NewEvent(componentstatus.StatusOK))
		if m.warned {
			m.logger.Info("Admitting requests again")
		}
		return
	}
	componentstatus.ReportStatus(m.host, componentstatus.NewRecoverableErrorEvent(errClosed))
	m.warned = time.Since(m.warnedAt) >= logEvery
	if m.warned {
		m.warnedAt = time.Now()
		m.logger.Warn("Refusing all requests until memory is freed. Look for a full exporter queue, or a processor whose state grows",
			zap.Int64("held_mib", (stats.Ceiling-stats.Budget)/mib), zap.Int64("ceiling_mib", stats.Ceiling/mib))
	}
}

func (m *monitor) logRefusals(stats policy.Stats) {
	if time.Since(m.loggedAt) < logEvery {
		return
	}
	recent := map[policy.Reason]int64{}
	for reason, total := range stats.Refused {
		if total > m.logged[reason] {
			recent[reason] = total - m.logged[reason]
		}
	}
	if len(recent) == 0 {
		return
	}
	m.logged = stats.Refused
	m.loggedAt = time.Now()
	var senders []string
	for _, s := range withDoor(m.door, mostRefused) {
		senders = append(senders, s.Sender)
	}
	message := "Refused requests"
	if m.cfg.DryRun {
		message = "Would have refused requests, but this is a dry run"
	}
	fields := []zap.Field{zap.Any("by_reason", recent), zap.Strings("senders_refused_most", senders)}
	if recent[policy.TooLarge] > 0 {
		// This sender loses data, however seldom it is refused.
		fields = append(fields, zap.String("too_large_from", stats.LastTooLarge))
	}
	m.logger.Warn(message, fields...)
}
