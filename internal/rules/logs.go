// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import "go.opentelemetry.io/collector/pdata/plog"

var logsShape = shape[plog.Logs]{signal: Logs, newBatch: plog.NewLogs, stack: stackLogs}

func stackLogs(w *walk, output func(int) plog.Logs) func(plog.Logs) {
	records := newTier[plog.LogRecord, plog.LogRecordSlice](w, recordLevel, func(r plog.LogRecord) {
		w.log, w.attributes[recordLevel] = r, r.Attributes()
	})
	scopes := containerOf[plog.ScopeLogsSlice](records, plog.ScopeLogs.LogRecords,
		func(s plog.ScopeLogs) {
			w.scopeLogs = s
			w.enterScope(s.Scope(), s.SchemaUrl())
		}, copyScope)
	resources := containerOf[plog.ResourceLogsSlice](scopes, plog.ResourceLogs.ScopeLogs,
		func(r plog.ResourceLogs) {
			w.resourceLogs = r
			w.enterResource(r.Resource(), r.SchemaUrl())
		}, copyResource)
	return batchOf(resources, plog.Logs.ResourceLogs, output)
}
