// Copyright The Bulkhead Authors
// SPDX-License-Identifier: Apache-2.0

package rules

import "go.opentelemetry.io/collector/pdata/plog"

var logsShape = shape[plog.Logs]{signal: Logs, newBatch: plog.NewLogs, stack: stackLogs}

func stackLogs(w *walk, output func(int) plog.Logs) func(plog.Logs) {
	records := newTier[plog.LogRecord, plog.LogRecordSlice](w)
	scopes := containerOf[plog.ScopeLogsSlice](records, plog.ScopeLogs.LogRecords, copyScope)
	resources := containerOf[plog.ResourceLogsSlice](scopes, plog.ResourceLogs.ScopeLogs, copyResource)
	return batchOf(resources, plog.Logs.ResourceLogs, output, func(r plog.ResourceLogs) {
		w.resourceLogs = r
		above, at := w.openResource(r.Resource(), r.SchemaUrl())
		for _, s := range r.ScopeLogs().All() {
			w.scopeLogs = s
			f, at := w.openScope(s.Scope(), s.SchemaUrl(), above)
			if !w.takeAll(f, s.LogRecords().Len()) {
				for i, record := range s.LogRecords().All() {
					if i%recordsAhead == 0 {
						w.touch = readRecordsAhead(s.LogRecords(), i)
					}
					w.log = record
					w.takeOne(recordLevel, record.Attributes(), f)
				}
			}
			records.conclude(at, s.LogRecords())
		}
		scopes.conclude(at, r.ScopeLogs())
	})
}
