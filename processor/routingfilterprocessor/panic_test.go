// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package routingfilterprocessor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/plog"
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
	set, _ := settings()
	sink := new(consumertest.LogsSink)
	host := new(statusHost)
	p := filterLogs(t, set, "bodies", sink)
	require.NoError(t, p.Start(t.Context(), host))

	shared := records(t, "wanted", "other")
	shared.MarkReadOnly() // pdata panics when it is changed.
	assert.True(t, consumererror.IsPermanent(p.ConsumeLogs(t.Context(), shared)))
	assert.Equal(t, []componentstatus.Status{componentstatus.StatusRecoverableError}, host.statuses)

	require.NoError(t, p.ConsumeLogs(t.Context(), records(t, "wanted", "other")))
	assert.Equal(t, []plog.Logs{records(t, "wanted")}, sink.AllLogs())
}
