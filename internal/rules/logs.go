// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import "go.opentelemetry.io/collector/pdata/plog"

var logsShape = shape[plog.Logs]{signal: Logs, newBatch: plog.NewLogs, stack: stackLogs}

func stackLogs(w *walk, output func(int) plog.Logs) func(plog.Logs) {
	records := newTier[plog.LogRecord, plog.LogRecordSlice](w, recordLevel, &w.log)
	scopes := containerOf[plog.ScopeLogsSlice](records, plog.ScopeLogs.LogRecords, &w.scopeLogs,
		func(s plog.ScopeLogs) { w.enterScope(s.Scope(), s.SchemaUrl()) }, copyScope)
	resources := containerOf[plog.ResourceLogsSlice](scopes, plog.ResourceLogs.ScopeLogs, &w.resourceLogs,
		func(r plog.ResourceLogs) { w.enterResource(r.Resource(), r.SchemaUrl()) }, copyResource)
	return batchOf(resources, plog.Logs.ResourceLogs, output)
}
