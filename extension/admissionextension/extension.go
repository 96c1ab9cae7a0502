// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package admissionextension

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensioncapabilities"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
	"go.uber.org/zap"

	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/metadata"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/policy"
	"github.com/bulkhead-otel/bulkhead/extension/admissionextension/internal/probe"
)

var (
	_ extensionmiddleware.HTTPServer              = (*admission)(nil)
	_ extensionmiddleware.GRPCServer              = (*admission)(nil)
	_ extensioncapabilities.PipelineWatcher       = (*admission)(nil)
	_ extensioncapabilities.ConfigSnapshotWatcher = (*admission)(nil)
)

// maxSenderName bounds a name that comes from a header.
const maxSenderName = 128

// admission is the extension. All receivers that name it share its door.
type admission struct {
	cfg       *Config
	set       extension.Settings
	telemetry *metadata.TelemetryBuilder
	limit     probe.Limit
	door      *lockedDoor
	// maxGRPCMessage is the largest message that any gRPC receiver behind the door accepts.
	maxGRPCMessage int64

	host    component.Host
	stop    context.CancelFunc
	running sync.WaitGroup
}

func newAdmission(set extension.Settings, cfg *Config, readHeap func(limit int64) policy.Heap) (*admission, error) {
	limit, err := probe.FindLimit(cfg.Memory.AssumedLimitMiB * mib)
	if err != nil {
		return nil, fmt.Errorf("cannot find the memory limit, so set 'memory::assumed_limit_mib': %w", err)
	}
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	a := &admission{cfg: cfg, set: set, telemetry: telemetry, limit: limit, maxGRPCMessage: defaultMaxGRPCMessage}
	a.door = newLockedDoor(limit.Bytes, readHeap, cfg.DryRun, a.reportPanic)
	return a, nil
}

// reportPanic runs while the panic's frames are still on the stack.
func (a *admission) reportPanic(err error) {
	a.set.Logger.Error("Admission has failed, and lets every request pass until the next reload or restart", zap.Error(err), zap.Stack("stack"))
	componentstatus.ReportStatus(a.host, componentstatus.NewRecoverableErrorEvent(err))
}

func (a *admission) Start(_ context.Context, host component.Host) error {
	a.host = host
	heap := a.door.readHeap(a.limit.Bytes)
	a.set.Logger.Info("Bounding the memory of requests",
		zap.Int64("limit_mib", a.limit.Bytes/mib), zap.String("limit_source", a.limit.Source),
		zap.Int64("ceiling_mib", heap.Ceiling()/mib), zap.Bool("dry_run", a.cfg.DryRun))
	if !heap.HasSafeGoMemLimit() {
		a.set.Logger.Warn("GOMEMLIMIT is unset, or over 90% of the memory limit, so much of the limit is left for garbage. Set it to about two thirds of the limit")
	}

	ctx, stop := context.WithCancel(context.Background())
	a.stop = stop
	m := &monitor{door: a.door, cfg: a.cfg, logger: a.set.Logger, host: host}
	a.running.Go(func() { m.run(ctx) })
	return a.observe()
}

// NotifyConfigSnapshot comes after Start, and before any receiver starts.
func (a *admission) NotifyConfigSnapshot(_ context.Context, snapshot extensioncapabilities.ConfigSnapshot) error {
	config := snapshot.Effective()
	if config == nil {
		return nil
	}
	for _, s := range serversThatName(a.set.ID, "receivers", config.Get("receivers")) {
		if err := s.validate(); err != nil {
			return err
		}
		a.maxGRPCMessage = max(a.maxGRPCMessage, min(s.MaxRecvMsgSizeMiB, maxLimitMiB)*mib)
	}
	allowance := withDoor(a.door, (*policy.Door).MaxAllowance)
	if a.maxGRPCMessage > max(allowance, defaultMaxGRPCMessage) {
		a.set.Logger.Warn("A receiver's 'max_recv_msg_size_mib' is more than can be set aside for one upload. "+
			"Only a few gRPC requests are read at once, and a few of that size can still exhaust memory. Lower it",
			zap.Int64("max_recv_msg_size_mib", a.maxGRPCMessage/mib), zap.Int64("set_aside_mib", allowance/mib))
	}
	return nil
}

func (a *admission) Ready() error {
	a.door.do(func(d *policy.Door, now time.Time) { d.SetStopping(now, false) })
	return nil
}

// NotReady sends waiting clients away, since a receiver's Shutdown waits for all of its requests.
func (a *admission) NotReady() error {
	a.door.do(func(d *policy.Door, now time.Time) { d.SetStopping(now, true) })
	return nil
}

func (a *admission) Shutdown(context.Context) error {
	a.telemetry.Shutdown()
	if a.stop != nil {
		a.stop()
		a.running.Wait()
	}
	return a.NotReady()
}

// senderName prefers the value of the configured header to the peer's address.
func senderName(header, address string) string {
	if header != "" {
		return strings.ToValidUTF8(header[:min(len(header), maxSenderName)], "")
	}
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}
