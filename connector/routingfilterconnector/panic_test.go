// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterconnector

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/bulkhead-otel/bulkhead/internal/rules"
)

// A statusHost records the statuses that a component reports.
type statusHost struct {
	component.Host
	statuses []componentstatus.Status
}

func (h *statusHost) Report(event *componentstatus.Event) {
	h.statuses = append(h.statuses, event.Status())
}

func TestPanicRefusesOneBatchAndReportsAStatus(t *testing.T) {
	cfg := &Config{}
	host := new(statusHost)
	cfg.Logs.DefaultPipelines = pipelineIDs(t, rules.Logs, "all")
	h, err := create[plog.Logs](t, cfg, cfg.Logs.DefaultPipelines)
	require.NoError(t, err)
	require.NoError(t, h.Start(t.Context(), host))

	batch := plog.NewLogs()
	batch.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
	shared := plog.NewLogs()
	batch.CopyTo(shared)
	shared.MarkReadOnly() // pdata panics when it is changed.
	assert.True(t, consumererror.IsPermanent(h.consume(t.Context(), shared)))
	assert.Empty(t, h.got)
	assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError}, host.statuses)

	require.NoError(t, h.consume(t.Context(), batch))
	assert.Equal(t, 1, h.got["all"].LogRecordCount())
}
